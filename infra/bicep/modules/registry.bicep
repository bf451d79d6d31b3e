metadata description = 'Lets the platform pull from a registry that already exists.'

import { grant, roles } from 'shared.bicep'

param name string
param puller string

resource registry 'Microsoft.ContainerRegistry/registries@2023-07-01' existing = {
  name: name
}

resource pull 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: registry
  name: guid(registry.id, puller, roles.acrPull)
  properties: grant(roles.acrPull, puller)
}

output server string = registry.properties.loginServer
