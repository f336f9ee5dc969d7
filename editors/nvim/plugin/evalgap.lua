local SUBCOMMANDS = { "quickfix", "rescan", "restart", "verify", "cancel" }

vim.api.nvim_create_user_command("Evalgap", function(command)
  local name = command.fargs[1] or "quickfix"
  if not vim.tbl_contains(SUBCOMMANDS, name) then
    return vim.notify("Usage: :Evalgap [" .. table.concat(SUBCOMMANDS, "|") .. "]", vim.log.levels.ERROR)
  end
  require("evalgap")[name](vim.list_slice(command.fargs, 2))
end, {
  nargs = "*",
  desc = "List eval gaps in the quickfix list, rescan, restart the server, or run the evals",
  complete = function(typed)
    return vim.tbl_filter(function(name)
      return vim.startswith(name, typed)
    end, SUBCOMMANDS)
  end,
})
