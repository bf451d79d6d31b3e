metadata description = 'An identity for each service. Each resource grants its own roles to those that need them.'

param prefix string
param location string
param names string[]

resource identities 'Microsoft.ManagedIdentity/userAssignedIdentities@2023-01-31' = [
  for name in names: { name: '${prefix}-${name}', location: location }
]

output all { name: string, id: string, principalId: string, clientId: string }[] = [
  for (name, index) in names: {
    name: name
    id: identities[index].id
    principalId: identities[index].properties.principalId
    clientId: identities[index].properties.clientId
  }
]
