# Made by `cargo xtask generate`. Do not edit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.nodevouch.io_NodeLabelRule: |
    -- A rule is healthy while it is in force, and degraded while it is refused, braked or denied.
    local status = obj.status
    if status ~= nil and status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" and condition.status == "True" then
          return { status = "Healthy", message = "The rule is in force" }
        elseif condition.type == "Ready" then
          return { status = "Degraded", message = condition.reason .. ": " .. condition.message }
        end
      end
    end
    return { status = "Progressing", message = "The controller has not read this rule yet" }
  resource.customizations.health.nodevouch.io_NodeMachine: |
    -- A NodeMachine may wait for its Node for weeks, or be revoked on purpose. Neither holds up a sync.
    ---@type table<string, string>
    local byReason = { NoNode = "Healthy", Revoked = "Healthy", NotVerified = "Progressing" }
    local status = obj.status
    if status == nil or status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "The controller has not read this NodeMachine yet" }
    elseif status.state ~= "unproven" then
      return { status = "Healthy", message = "The machine is " .. status.state }
    end
    return { status = byReason[status.reason] or "Degraded", message = status.message }
