metadata description = 'One secret in the vault, and who may read it.'

import { grant, roles } from 'shared.bicep'

param vaultName string
param name string
@secure()
param value string
param readers string[]

resource vault 'Microsoft.KeyVault/vaults@2023-07-01' existing = {
  name: vaultName
}

resource secret 'Microsoft.KeyVault/vaults/secrets@2023-07-01' = {
  parent: vault
  name: name
  properties: { value: value }
}

resource read 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for reader in readers: {
    scope: secret
    name: guid(secret.id, reader, roles.vaultSecretsUser)
    properties: grant(roles.vaultSecretsUser, reader)
  }
]

output name string = secret.name
