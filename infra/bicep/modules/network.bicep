metadata description = 'A private network, which is the only way to PostgreSQL and Redis.'

param prefix string
param location string

resource network 'Microsoft.Network/virtualNetworks@2023-11-01' = {
  name: prefix
  location: location
  properties: {
    addressSpace: { addressPrefixes: ['10.80.0.0/20'] }
    subnets: [
      {
        name: 'apps'
        properties: {
          addressPrefix: '10.80.0.0/22'
          delegations: [{ name: 'apps', properties: { serviceName: 'Microsoft.App/environments' } }]
        }
      }
      {
        name: 'database'
        properties: {
          addressPrefix: '10.80.4.0/27'
          delegations: [{ name: 'database', properties: { serviceName: 'Microsoft.DBforPostgreSQL/flexibleServers' } }]
          // The server adds this for its backups, and a second deployment would otherwise remove it.
          serviceEndpoints: [{ service: 'Microsoft.Storage' }]
        }
      }
      { name: 'endpoints', properties: { addressPrefix: '10.80.4.32/27' } }
    ]
  }
}

output id string = network.id
output appsSubnetId string = '${network.id}/subnets/apps'
output databaseSubnetId string = '${network.id}/subnets/database'
output endpointsSubnetId string = '${network.id}/subnets/endpoints'
