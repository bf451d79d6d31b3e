metadata description = 'Holds the secrets. Nobody has a role on the vault itself: see secret.bicep.'

param name string
param location string

resource vault 'Microsoft.KeyVault/vaults@2023-07-01' = {
  name: name
  location: location
  properties: {
    tenantId: tenant().tenantId
    sku: { family: 'A', name: 'standard' }
    enableRbacAuthorization: true
    softDeleteRetentionInDays: 7
  }
}

output name string = vault.name
output url string = vault.properties.vaultUri
