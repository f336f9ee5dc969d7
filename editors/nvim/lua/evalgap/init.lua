local M = {}

local RANKS = { high = 1, medium = 2, low = 3 }

--- The last `evalgap/status` of each client, by its id.
M.statuses = {}

--- Turns evalgap on for Python files.
---@param options? { cmd?: string[], minimumSeverity?: string, underline?: string, codeLens?: boolean }
function M.setup(options)
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.notify("evalgap needs Neovim 0.11 or newer", vim.log.levels.ERROR)
  end
  local settings = vim.deepcopy(options or {})
  local cmd = settings.cmd
  settings.cmd = nil
  if type(cmd) == "table" then
    cmd[1] = cmd[1]:gsub("^~", vim.uv.os_homedir)
    if vim.fn.executable(cmd[1]) == 0 then
      vim.notify(("evalgap: `%s`, given as cmd, is not a program"):format(cmd[1]), vim.log.levels.ERROR)
    end
  end
  vim.lsp.config("evalgap", { cmd = cmd, settings = next(settings) and { evalgap = settings } })
  vim.lsp.enable("evalgap")

  -- On Linux Neovim watches no files, and in a large project the server's own next look may be far off.
  vim.api.nvim_create_autocmd({ "FocusGained", "ShellCmdPost", "TermLeave" }, {
    group = vim.api.nvim_create_augroup("evalgap", {}),
    callback = M.rescan,
  })
end

---@return vim.lsp.Client[]
function M.clients()
  return vim.lsp.get_clients({ name = "evalgap" })
end

--- Puts every gap in the quickfix list, worst first.
function M.quickfix()
  local gaps = vim.tbl_filter(function(diagnostic)
    return diagnostic.source == "evalgap"
  end, vim.diagnostic.get())
  local function order(gap)
    local rank = RANKS[gap.user_data.lsp.data.severity]
    return ("%d %d %s %09d"):format(rank, gap.severity, vim.api.nvim_buf_get_name(gap.bufnr), gap.lnum)
  end
  table.sort(gaps, function(a, b)
    return order(a) < order(b)
  end)
  -- One at a time, since toqflist sorts what it is given by place.
  local items = vim.tbl_map(function(gap)
    local item = vim.diagnostic.toqflist({ gap })[1]
    item.text = ("%s: %s"):format(gap.user_data.lsp.data.severity, item.text)
    return item
  end, gaps)
  vim.fn.setqflist({}, " ", { title = "evalgap", items = items })
  if #items > 0 then
    vim.cmd("botright copen")
  elseif #M.clients() > 0 then
    vim.notify("evalgap: no gaps to list")
  else
    vim.notify("evalgap is not running: see :checkhealth evalgap", vim.log.levels.WARN)
  end
end

function M.rescan()
  for _, client in ipairs(M.clients()) do
    client:request("workspace/executeCommand", { command = "evalgap.rescan" })
  end
end

function M.restart()
  for _, client in ipairs(M.clients()) do
    local buffers = vim.tbl_keys(client.attached_buffers)
    client:stop()
    vim.wait(5000, function()
      return not vim.lsp.get_client_by_id(client.id)
    end)
    for _, buffer in ipairs(buffers) do
      vim.lsp.start(client.config, { bufnr = buffer })
    end
  end
end

--- Runs the project's evals, on the files as they are saved.
---@param arguments? string[] Those of `evalgap verify`.
function M.verify(arguments)
  require("evalgap.verify").start(arguments or {})
end

function M.cancel()
  require("evalgap.verify").cancel()
end

--- A few words for a status line. Empty where there is no agent code.
function M.status()
  local client = vim.lsp.get_clients({ name = "evalgap", bufnr = 0 })[1]
  local status = client and M.statuses[client.id]
  if not status then
    return ""
  elseif #status.errors > 0 then
    return "evalgap: error"
  elseif status.scanning then
    return "evalgap: scanning"
  elseif status.behaviors == 0 then
    return ""
  end
  local unconfirmed = status.unconfirmed > 0 and (", %d unconfirmed"):format(status.unconfirmed) or ""
  local deferred = (status.deferred or 0) > 0 and (", %d for later"):format(status.deferred) or ""
  return ("%d eval gap%s%s%s"):format(status.gaps, status.gaps == 1 and "" or "s", unconfirmed, deferred)
end

return M
