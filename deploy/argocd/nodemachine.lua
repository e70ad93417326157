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
