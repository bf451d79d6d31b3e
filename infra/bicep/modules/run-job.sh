#!/usr/bin/env bash
# Runs the Container Apps job JOB in the resource group GROUP to its end, and fails unless it succeeds.
set -euo pipefail
job=(--name "$JOB" --resource-group "$GROUP" --subscription "$SUBSCRIPTION" --output tsv)

# The role that allows this may be only seconds old, and can take ten minutes to work.
for _ in {1..40}; do
  execution=$(az containerapp job start "${job[@]}" --query name) && break
  sleep 15
  az login --identity --allow-no-subscriptions --output none # to see a subscription that has just become visible
done
: "${execution:?the job could not be started}"

while true; do
  status=$(az containerapp job execution show "${job[@]}" --job-execution-name "$execution" --query properties.status) ||
    status=Unknown
  case $status in
    Succeeded) exit ;;
    Failed | Stopped | Degraded)
      echo "$execution ended as $status. Its log is in ContainerAppConsoleLogs." >&2
      exit 1
      ;;
  esac
  sleep 5
done
