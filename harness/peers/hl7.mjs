// Medplum's MLLP receiver on loopback: node hl7.mjs PORT FILE [CERTIFICATE KEY [CLIENTS' AUTHORITY]]
// It adds each message to FILE, as a line of JSON, and then accepts it.
import { appendFileSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import net from "node:net";
import tls from "node:tls";

// Its ES module build fails on iconv-lite, and its Hl7Server would listen beyond loopback.
const { Hl7Connection } = createRequire(import.meta.url)("@medplum/hl7");
const [port, file, ...pems] = process.argv.slice(2);
const [cert, key, ca] = pems.map((path) => readFileSync(path));

function receive(socket) {
  const connection = new Hl7Connection(socket);
  connection.addEventListener("message", ({ message }) => {
    appendFileSync(file, `${JSON.stringify(message.toString())}\n`);
    connection.send(message.buildAck());
  });
}

const server = cert ? tls.createServer({ cert, key, ca, requestCert: !!ca }, receive) : net.createServer(receive);
server.listen(Number(port), "127.0.0.1");
