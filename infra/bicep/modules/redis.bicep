metadata description = 'Azure Managed Redis on the private network. It holds nothing that cannot be lost.'

param name string
param location string
param highAvailability bool
param networkId string
param subnetId string
param vaultName string
param clients string[]
param gateway string

var port = 10000

#disable-next-line BCP081 // newer than Bicep 0.29's types
resource cache 'Microsoft.Cache/redisEnterprise@2025-07-01' = {
  name: name
  location: location
  sku: { name: 'Balanced_B0' }
  properties: {
    highAvailability: highAvailability ? 'Enabled' : 'Disabled'
    minimumTlsVersion: '1.2'
    publicNetworkAccess: 'Disabled'
  }
}

#disable-next-line BCP081
resource database 'Microsoft.Cache/redisEnterprise/databases@2025-07-01' = {
  parent: cache
  name: 'default'
  properties: {
    accessKeysAuthentication: 'Enabled' // Tyk cannot sign in with an identity
    clientProtocol: 'Encrypted'
    clusteringPolicy: 'NoCluster'
    evictionPolicy: 'AllKeysLRU'
    port: port
  }
}

module zone 'private-zone.bicep' = {
  name: 'redis-zone'
  params: { name: 'privatelink.redis.azure.net', networkId: networkId }
}

resource endpoint 'Microsoft.Network/privateEndpoints@2023-11-01' = {
  name: '${name}-redis'
  location: location
  properties: {
    subnet: { id: subnetId }
    privateLinkServiceConnections: [
      { name: 'redis', properties: { privateLinkServiceId: cache.id, groupIds: ['redisEnterprise'] } }
    ]
  }
  dependsOn: [database] // the cache takes one change at a time

  resource names 'privateDnsZoneGroups' = {
    name: 'default'
    properties: { privateDnsZoneConfigs: [{ name: 'redis', properties: { privateDnsZoneId: zone.outputs.id } }] }
  }
}

module url 'secret.bicep' = {
  name: 'redis-url'
  params: {
    vaultName: vaultName
    name: 'redis-url'
    value: 'rediss://:${uriComponent(database.listKeys().primaryKey)}@${cache.properties.hostName}:${port}'
    readers: clients
  }
}

module key 'secret.bicep' = {
  name: 'redis-key'
  params: { vaultName: vaultName, name: 'redis-key', value: database.listKeys().primaryKey, readers: [gateway] }
}

output urlInVault string = url.outputs.name
output connection { host: string, port: int, keyInVault: string } = {
  host: cache.properties.hostName
  port: port
  keyInVault: key.outputs.name
}
