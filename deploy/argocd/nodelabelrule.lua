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
