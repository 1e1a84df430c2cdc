// Loaded into npm, so that it can start no program. Some versions build a git dependency, by running its
// code, in spite of --ignore-scripts.
const { ChildProcess } = require("node:child_process");

ChildProcess.prototype.spawn = () => {
  throw new Error("stockade lets npm start no program, so a git dependency cannot be installed.");
};
