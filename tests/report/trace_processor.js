// node trace_processor.js DIRECTORY: run Perfetto's trace processor, with requests on stdin and replies on stdout.
// Its build in DIRECTORY is made for a browser's worker, so it gets a global scope that looks like a worker's.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const read = (name) => fs.readFileSync(path.join(process.argv[2], name));

// It fetches its WebAssembly with a synchronous request.
class XMLHttpRequest {
  open(_method, name) {
    this.response = read(name);
  }
  send() {}
}

const worker = vm.createContext({
  WorkerGlobalScope: class {},
  XMLHttpRequest,
  TextDecoder,
  URL,
  Uint8Array,
  console: new console.Console(process.stderr),
  crypto: require("node:crypto").webcrypto,
  location: { href: "file:///" },
  performance,
  setTimeout,
});
vm.runInContext("self = globalThis", worker);
vm.runInContext(read("engine_bundle.js").toString(), worker);

const port = { postMessage: (reply) => process.stdout.write(reply) };
worker.onmessage({ data: port });
process.stdin.on("data", (request) => port.onmessage({ data: request }));
