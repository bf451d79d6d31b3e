// Copy this to main.bicepparam and fill it in. docs/azure.md describes the other parameters.
using 'main.bicep'

param registryName = 'myregistry'
param imageTag = '0.1.0'
param jwtAudience = '00000000-0000-0000-0000-000000000000'
param alertEmail = 'operations@example.com'

// Make each once, as docs/azure.md shows, and pass the same value to every deployment.
param databasePassword = readEnvironmentVariable('DATABASE_PASSWORD')
param linkSecret = readEnvironmentVariable('LINK_SECRET')
