-- :checkhealth evalgap

local evalgap = require("evalgap")
local health = vim.health

local function check_program(program)
  if vim.fn.executable(program) == 0 then
    return health.error(("`%s` was not found"):format(program), {
      "Install it with `pip install .` in a clone of evalgap, and start Neovim in that environment.",
      'Or name it: require("evalgap").setup({ cmd = { "/path/to/evalgap", "server" } })',
    })
  end
  health.ok("Program: " .. vim.fn.exepath(program))
end

local function check_server(client)
  local root = client.root_dir or "single files"
  local status = evalgap.statuses[client.id]
  if not status or status.scanning then
    return health.info(root .. ": scanning")
  elseif #status.errors > 0 then
    return health.error(root .. ": " .. table.concat(status.errors, "\n"))
  end
  local server = ("evalgap %s in %s"):format(client.server_info.version, root)
  local summary = ("%s: %d gaps in %d behaviours"):format(server, status.gaps, status.behaviors)
  local advice = "Run `evalgap doctor` there for the details."
  if status.behaviors == 0 then
    health.warn(root .. ": no agent code was recognised", advice)
  elseif status.unavailable + status.unreadable > 0 then
    local doubts = "; %d behaviours could not be assessed, %d places could not be read"
    health.warn(summary .. doubts:format(status.unavailable, status.unreadable), advice)
  else
    health.ok(summary)
  end
end

local function check()
  health.start("evalgap")
  if vim.fn.has("nvim-0.11") == 0 then
    return health.error("Neovim 0.11 or newer is needed")
  end
  check_program(vim.lsp.config.evalgap.cmd[1])
  if #evalgap.clients() == 0 then
    health.warn("No server is running", 'Call require("evalgap").setup(), then open a Python file.')
  end
  vim.iter(evalgap.clients()):each(check_server)
end

return { check = check }
