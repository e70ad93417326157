---@meta
-- What Argo CD gives a health check, for the type checker.

---@class Condition
---@field type string
---@field status string
---@field reason string
---@field message string

---@class Status
---@field observedGeneration integer
---@field conditions? Condition[]
---@field state string
---@field reason string
---@field message string

---@type { metadata: { generation: integer }, status: Status? }
obj = {}
