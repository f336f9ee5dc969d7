-- The whole loop in Neovim. Run by ./run, inside a copy of the sample project.

-- The set-up that docs/editors.md gives.
vim.opt.runtimepath:append(arg[1])
require("evalgap").setup()

vim.cmd.runtime("plugin/evalgap.lua") -- A script runs after plugins have been loaded.
vim.cmd("filetype on")

local said = {}
vim.notify = function(message)
  table.insert(said, message)
end

local LIMIT = 'raise PermissionError("a manager must approve this")'
local evalgap = require("evalgap")
local tools

local function step(name, condition)
  if not vim.wait(120000, condition, 50) then
    local file = io.open(vim.lsp.log.get_filename())
    local log = file and file:read("*a") or ""
    error(("%s: timed out\n%s\n%s"):format(name, vim.inspect(vim.diagnostic.get()), log))
  end
  io.stdout:write("ok  ", name, "\n")
end

local function shows(...)
  local expected = { ... }
  return function()
    local marked = vim.tbl_map(function(gap)
      return vim.api.nvim_buf_get_text(tools, gap.lnum, gap.col, gap.end_lnum, gap.end_col, {})[1]
    end, vim.diagnostic.get(tools))
    table.sort(marked)
    return vim.deep_equal(marked, expected)
  end
end

local function restarts_to(status)
  local before = evalgap.clients()[1].id
  vim.cmd("Evalgap restart")
  return function()
    local client = evalgap.clients()[1]
    return client and client.id ~= before and evalgap.status() == status
  end
end

local function go_to(text)
  vim.api.nvim_set_current_buf(tools)
  vim.fn.cursor(1, 1)
  assert(vim.fn.search("\\V" .. text, "cw") > 0, text)
end

local function fix(text, filter)
  go_to(text)
  vim.lsp.buf.code_action({ apply = true, filter = filter })
end

local function titled(title)
  return function(action)
    return vim.startswith(action.title, title)
  end
end

local function is_preferred(action)
  return action.isPreferred
end

local function text_of(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, true), "\n")
end

evalgap.setup({ cmd = { "~/mistyped/evalgap", "server" } })
step("a wrong path is named", function()
  return said[1]:find(vim.env.HOME .. "/mistyped/evalgap", 1, true)
end)
assert(vim.uv.fs_symlink(vim.fn.exepath("evalgap"), vim.env.HOME .. "/evalgap"))
evalgap.setup({ cmd = { "~/evalgap", "server" } })

vim.cmd.edit("support/tools.py")
tools = vim.api.nvim_get_current_buf()
step("the gaps show", shows("delete_account", LIMIT))
step("the status line counts them", function()
  return evalgap.status() == "2 eval gaps"
end)

step("a lens counts verified outcomes", function()
  local lenses = vim.lsp.codelens.get(vim.lsp.codelens.enable and { bufnr = tools } or tools)
  return vim.inspect(lenses):find("2 of 3 outcomes verified", 1, true)
end)

go_to(LIMIT)
vim.lsp.buf.hover()
step("hover explains a gap", function()
  local popup = vim.b[tools].lsp_floating_preview
  return popup and text_of(vim.api.nvim_win_get_buf(popup)):find("high · not verified")
end)
vim.cmd.fclose()

vim.cmd("Evalgap quickfix")
step("the quickfix list has them", function()
  local items = vim.fn.getqflist()
  return #items == 2 and vim.startswith(items[1].text, "high: ") and vim.bo.buftype == "quickfix"
end)
vim.cmd.cclose()

vim.cmd("silent checkhealth evalgap")
step(":checkhealth is content", function()
  return text_of(0):find("OK [^\n]*2 gaps in") and not text_of(0):find("ERROR")
end)
vim.cmd.bwipeout()

local hang, here = vim.env.HOME .. "/hang", vim.fs.dirname(arg[0])
vim.fn.filecopy(here .. "/unreadable_eval.py", "tests/test_by_running.py")
step("an eval that cannot be read leaves a doubt", function()
  return evalgap.status() == "1 eval gap, 1 unconfirmed"
end)
vim.fn.writefile({}, hang)
vim.cmd("Evalgap verify")
step("verifying runs the evals", function()
  return vim.fn.readfile(hang)[1]
end)
vim.cmd("Evalgap cancel")
step("cancelling ends them", function()
  return said[#said] == "evalgap: cancelled" and not vim.uv.fs_stat("/proc/" .. vim.fn.readfile(hang)[1])
end)
vim.fn.delete(hang)
vim.cmd("Evalgap verify -- no-such-program")
step("a run that fails says why", function()
  return said[#said]:find("Cannot start no-such-program", 1, true)
end)
vim.cmd("Evalgap verify")
step("a run settles the doubt", function()
  return evalgap.status() == "1 eval gap" and said[#said]:find("By reading alone")
end)
vim.fn.delete("tests/test_by_running.py")
step("its evidence lapses with the eval", shows("delete_account", LIMIT))

local command
fix(LIMIT, function(action)
  command = action.isPreferred and action.command or command
  return action.isPreferred
end)
step("the suggested eval closes the gap, unsaved", shows("delete_account"))
local tests = vim.fn.bufnr("tests/test_tools.py")
local with_eval = text_of(tests)
assert(vim.bo[tests].modified and with_eval:find("PermissionError"), with_eval)
local again = { command = command.command, arguments = command.arguments }
assert(evalgap.clients()[1]:request_sync("workspace/executeCommand", again, 120000, tools))
step("applied twice, it is there once", function()
  return text_of(tests) == with_eval
end)
vim.cmd("silent wall")

fix("delete_account", titled("Mark as not relevant"))
step("a classified gap goes", shows())

step("it is still classified after a restart", restarts_to("0 eval gaps"))
fix("delete_account", titled("Undo"))
step("undo brings it back", shows("delete_account"))

vim.ui.select = function(choices, _, choose)
  choose(choices[#choices])
end
vim.ui.input = function(_, confirm)
  confirm("handled by support staff")
end
fix("delete_account", titled("Classify"))
step("a decision takes a note", shows())
assert(table.concat(vim.fn.readfile(".evalgap/decisions.jsonl")):find("handled by support staff"))

vim.fn.delete("tests", "rf")
step("a deleted test verifies nothing, though its buffer is loaded", shows("refund"))
step("nor after a restart", restarts_to("1 eval gap"))
vim.api.nvim_buf_delete(tests, {})

fix("def refund", is_preferred)
step("an eval goes into a new file", shows())
vim.api.nvim_buf_delete(vim.fn.bufnr("tests/test_"), { force = true })
step("thrown away, it leaves no file", function()
  return shows("refund")() and not vim.uv.fs_stat("tests")
end)

fix("def refund", is_preferred)
step("it can be added again", shows())
vim.cmd("silent wall")
step("and saved", function()
  return #vim.fn.glob("tests/test_*.py", true, true) == 1
end)

local client = evalgap.clients()[1]
client:stop()
step("the server leaves", function()
  return not vim.lsp.get_client_by_id(client.id)
end)
