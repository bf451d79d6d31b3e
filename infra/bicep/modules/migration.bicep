metadata description = 'The migration job, and a script that runs it within the deployment and fails if it does.'

import { assigned, fromVault, grant, platformOnly, roles, sized, variablesOf, Identity, Platform, Variables } from 'shared.bicep'

param name string
param platform Platform
param identity Identity
param starter Identity
#disable-next-line secure-secrets-in-params // their names alone
param secrets Variables

#disable-next-line BCP081 // newer than Bicep 0.29's types
resource job 'Microsoft.App/jobs@2025-01-01' = {
  name: name
  location: platform.location
  identity: assigned([identity.id, platform.pullerId])
  properties: {
    environmentId: platform.environmentId
    workloadProfileName: 'Consumption'
    configuration: {
      triggerType: 'Manual'
      manualTriggerConfig: { parallelism: 1, replicaCompletionCount: 1 }
      replicaTimeout: 1800
      replicaRetryLimit: 2
      identitySettings: platformOnly([identity.id, platform.pullerId])
      registries: [{ server: platform.registry, identity: platform.pullerId }]
      secrets: fromVault(secrets, platform, identity)
    }
    template: {
      containers: [
        {
          name: 'wholecut'
          image: platform.image
          args: ['wholecut', 'migrate']
          env: variablesOf({}, secrets)
          resources: sized('0.5')
        }
      ]
    }
  }
}

resource mayRun 'Microsoft.Authorization/roleAssignments@2022-04-01' = [
  for role in [roles.jobsOperator, roles.reader]: {
    scope: job
    name: guid(job.id, starter.principalId, role)
    properties: grant(role, starter.principalId)
  }
]

resource run 'Microsoft.Resources/deploymentScripts@2023-08-01' = {
  name: name
  location: platform.location
  kind: 'AzureCLI'
  identity: assigned([starter.id])
  properties: {
    azCliVersion: '2.67.0'
    scriptContent: loadTextContent('run-job.sh')
    environmentVariables: [
      { name: 'JOB', value: job.name }
      { name: 'GROUP', value: resourceGroup().name }
      { name: 'SUBSCRIPTION', value: subscription().subscriptionId }
    ]
    forceUpdateTag: platform.image
    timeout: 'PT1H'
    cleanupPreference: 'Always'
    retentionInterval: 'P1D'
  }
  dependsOn: [mayRun]
}
