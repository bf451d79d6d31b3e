metadata description = 'What the modules share: types, role ids, and the parts that every container has.'

@export()
type Identity = { name: string, id: string, principalId: string, clientId: string }

@export()
type Platform = {
  location: string
  environmentId: string
  registry: string
  pullerId: string
  image: string
  vaultUrl: string
}

@export()
@description('Environment variables: their values or, for secrets, their names in the vault.')
type Variables = { *: string }

@export()
var roles = {
  acrPull: '7f951dda-4ed3-4680-a7ca-43fe172d538d'
  blobDataContributor: 'ba92f5b4-2d11-453d-a403-e96b0029c9fe'
  blobDelegator: 'db58b8e5-c6ad-4a2a-8342-4190687cbf4a'
  busDataOwner: '090c5cfd-751d-490a-894a-3ce6f1109419'
  busDataReceiver: '4f6d3b9b-027b-4f4c-9142-0e5a2a2247e0'
  busDataSender: '69a216fc-b8fb-44d8-bc22-1f3c2cd27a39'
  jobsOperator: 'b9a307c4-5aa3-4b52-ba60-2b17c136cd7b'
  reader: 'acdd72a7-3385-48ef-bd42-f606fba81ae7'
  vaultSecretsUser: '4633458b-17de-408a-b874-0445c86b69e6'
}

@export()
func grant(role string, principalId string) { roleDefinitionId: string, principalId: string, principalType: string } => {
  roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', role)
  principalId: principalId
  principalType: 'ServicePrincipal'
}

@export()
func assigned(ids string[]) object => {
  type: 'UserAssigned'
  userAssignedIdentities: toObject(ids, id => id, id => {})
}

@export()
@description('Identities that the platform may use and the code in the container may not.')
func platformOnly(ids string[]) array => map(ids, id => { identity: id, lifecycle: 'None' })

@export()
func fromVault(secrets Variables, platform Platform, identity Identity) array =>
  map(union(map(items(secrets), secret => secret.value), []), name => {
    name: name
    keyVaultUrl: '${platform.vaultUrl}secrets/${name}'
    identity: identity.id
  })

@export()
func variablesOf(settings Variables, secrets Variables) array =>
  concat(
    map(filter(items(settings), setting => !empty(setting.value)), setting => { name: setting.key, value: setting.value }),
    map(items(secrets), secret => { name: secret.key, secretRef: secret.value })
  )

@export()
@description('Container Apps takes only these pairs: 2 GiB for each core.')
func sized(cores string) object => {
  cpu: json(cores)
  memory: { '0.25': '0.5Gi', '0.5': '1Gi', '1': '2Gi', '2': '4Gi', '3': '6Gi', '4': '8Gi' }[cores]
}
