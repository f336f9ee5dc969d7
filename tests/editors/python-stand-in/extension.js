const vscode = require("vscode");

exports.activate = () => {
  const changed = new vscode.EventEmitter();
  let selected = false;
  vscode.commands.registerCommand("standIn.toggle", () => {
    selected = !selected;
    changed.fire({});
  });
  const interpreter = { executable: { uri: vscode.Uri.file(process.env.TEST_INTERPRETER) } };
  return {
    environments: {
      onDidChangeActiveEnvironmentPath: changed.event,
      getActiveEnvironmentPath: () => ({ path: "python" }),
      resolveEnvironment: async () => (selected ? interpreter : undefined),
    },
  };
};
