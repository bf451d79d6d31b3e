metadata description = 'Mails someone when an order needs a person.'

param prefix string
param location string
param email string
param workspaceId string
param busId string

var logAlerts = [
  { event: 'dead_letter_collected', severity: 1, advice: 'An order has stalled. See `wholecut dlq list`.' }
  { event: 'outbox_lagging', severity: 1, advice: 'Events are not reaching Service Bus. Look at the relay.' }
  { event: 'order_overdue', severity: 2, advice: 'An order has been open for hours. Look at the jobs of the steps.' }
]

resource people 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: prefix
  location: 'global'
  properties: {
    enabled: true
    groupShortName: prefix
    emailReceivers: [{ name: 'operator', emailAddress: email, useCommonAlertSchema: true }]
  }
}

resource logged 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in logAlerts: {
    name: '${prefix}-${replace(alert.event, '_', '-')}'
    location: location
    properties: {
      description: alert.advice
      enabled: true
      severity: alert.severity
      scopes: [workspaceId]
      evaluationFrequency: 'PT5M'
      windowSize: 'PT15M'
      autoMitigate: true
      skipQueryValidation: true // the table is empty until the first line arrives
      criteria: {
        allOf: [
          {
            query: 'ContainerAppConsoleLogs | where Log has "${alert.event}" and tostring(parse_json(Log).event) == "${alert.event}"'
            timeAggregation: 'Count'
            operator: 'GreaterThan'
            threshold: 0
          }
        ]
      }
      actions: { actionGroups: [people.id] }
    }
  }
]

// The API empties these queues within moments, so a message that stays means that the API is not running.
resource uncollected 'Microsoft.Insights/metricAlerts@2018-03-01' = {
  name: '${prefix}-dead-letters-uncollected'
  location: 'global'
  properties: {
    description: 'Dead letters are waiting in Service Bus. Look at the API.'
    enabled: true
    severity: 1
    scopes: [busId]
    evaluationFrequency: 'PT5M'
    windowSize: 'PT15M'
    criteria: {
      'odata.type': 'Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria'
      allOf: [
        {
          name: 'waiting'
          criterionType: 'StaticThresholdCriterion'
          metricName: 'DeadletteredMessages'
          dimensions: [{ name: 'EntityName', operator: 'Include', values: ['*'] }]
          timeAggregation: 'Minimum'
          operator: 'GreaterThan'
          threshold: 0
        }
      ]
    }
    actions: [{ actionGroupId: people.id }]
  }
}
