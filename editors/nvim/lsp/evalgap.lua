-- Read by vim.lsp.enable("evalgap").

local evalgap = require("evalgap")

local function root_dir(buffer, start)
  if vim.bo[buffer].filetype == "python" then
    local marked = vim.fs.root(buffer, { "evalgap.toml", "agentguard.toml", ".evalgap", ".git" })
    return start(marked or vim.fs.root(buffer, "pyproject.toml"))
  end
  -- A dataset or a config joins its project's server, and never starts one.
  local name = vim.api.nvim_buf_get_name(buffer)
  for _, client in ipairs(evalgap.clients()) do
    if client.root_dir and vim.fs.relpath(client.root_dir, name) then
      return start(client.root_dir)
    end
  end
end

local function ask(_, question)
  local request = coroutine.running()
  local reply = vim.schedule_wrap(function(answer)
    coroutine.resume(request, answer)
  end)
  if #question.choices > 0 then
    vim.ui.select(question.choices, { prompt = question.prompt }, reply)
  else
    vim.ui.input({ prompt = question.prompt .. ": " }, reply)
  end
  return coroutine.yield() or vim.NIL
end

local function refresh_lenses(buffer)
  -- From 0.12 on Neovim keeps lenses fresh by itself.
  if not vim.lsp.codelens.enable then
    vim.lsp.codelens.refresh({ bufnr = buffer })
  end
end

local function status_changed(_, status, context)
  local client = vim.lsp.get_client_by_id(context.client_id)
  if client then
    evalgap.statuses[client.id] = status
    vim.iter(vim.tbl_keys(client.attached_buffers)):each(refresh_lenses)
    vim.cmd.redrawstatus()
  end
end

---@type vim.lsp.Config
return {
  cmd = { "evalgap", "server" },
  filetypes = { "python", "toml", "yaml", "json", "jsonc", "jsonl" },
  root_dir = root_dir,
  capabilities = { experimental = { evalgap = { status = true, ask = true } } },
  handlers = { ["evalgap/ask"] = ask, ["evalgap/status"] = status_changed },
  -- Neovim otherwise holds each edit back for 150 ms.
  flags = { debounce_text_changes = 20 },
  before_init = function(params, config)
    params.initializationOptions = config.settings
  end,
  on_init = function(client)
    -- Neovim underlines hints too, though the server sends them to be quiet.
    if vim.diagnostic.config().underline == true then
      local underline = { severity = { min = vim.diagnostic.severity.INFO } }
      vim.diagnostic.config({ underline = underline }, vim.lsp.diagnostic.get_namespace(client.id))
    end
  end,
  on_attach = function(client, buffer)
    -- The server would take a deleted file's buffer for a new file that is not saved yet.
    if not (vim.bo[buffer].modified or vim.uv.fs_stat(vim.api.nvim_buf_get_name(buffer))) then
      client:notify("textDocument/didSave", { textDocument = { uri = vim.uri_from_bufnr(buffer) } })
    end
    if vim.lsp.codelens.enable then
      vim.lsp.codelens.enable(true, { bufnr = buffer })
    end
    refresh_lenses(buffer)
  end,
}
