-- Runs `evalgap verify`, and so the project's evals. The language server runs nothing, so this starts here.

local evalgap = require("evalgap")
local M = {}

---@type { process: vim.SystemObj, cancelled: boolean? }?
local running

local function last_line(text)
  return vim.trim(text):match("[^\r\n]*$")
end

--- The server's command, with `verify` in place of `server`.
local function command_of(client, arguments)
  local words = {}
  for _, word in ipairs(client.config.cmd) do
    if word == "server" then
      break
    end
    table.insert(words, word)
  end
  return vim.iter({ words, "verify", arguments }):flatten():totable()
end

local function finish(result, output)
  local cancelled = running.cancelled
  running = nil
  if cancelled then
    vim.notify("evalgap: cancelled")
  elseif result.code == 0 then
    evalgap.rescan()
    vim.notify(vim.trim(result.stdout))
  else
    vim.notify(vim.trim(output), vim.log.levels.ERROR)
  end
end

---@param arguments string[] Those of `evalgap verify`.
function M.start(arguments)
  local client = vim.lsp.get_clients({ name = "evalgap", bufnr = 0 })[1]
  if running then
    return vim.notify("evalgap is verifying already: :Evalgap cancel stops it", vim.log.levels.WARN)
  elseif not (client and client.root_dir) then
    return vim.notify("evalgap: open a Python file of the project first", vim.log.levels.WARN)
  end
  local output = ""
  local show = vim.schedule_wrap(function(_, text)
    if text then
      output = output .. text
      vim.api.nvim_echo({ { last_line(text):sub(1, vim.v.echospace) } }, false, {})
    end
  end)
  local options = { cwd = client.root_dir, text = true, stderr = show }
  local on_exit = vim.schedule_wrap(function(result)
    finish(result, output)
  end)
  running = { process = vim.system(command_of(client, arguments), options, on_exit) }
  vim.api.nvim_create_autocmd("VimLeavePre", {
    group = vim.api.nvim_create_augroup("evalgap.verify", {}),
    callback = M.cancel,
  })
end

function M.cancel()
  if running then
    running.cancelled = true
    running.process:kill("sigint")
  end
end

return M
