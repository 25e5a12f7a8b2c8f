// Medplum's FHIR router on loopback, in memory: node fhir.mjs PORT CLIENT_SECRET
// /fhir is open. /guarded is the same server, for a token that oidc-provider gives at /oauth/token.
import http from "node:http";
import { text } from "node:stream/consumers";
import * as core from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository } from "@medplum/fhir-router";

const [port, secret] = process.argv.slice(2);
for (const name of ["profiles-types", "profiles-resources"]) {
  core.indexStructureDefinitionBundle(readJson(`fhir/r4/${name}.json`));
}
core.indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));

class ValidatingRepository extends MemoryRepository {
  async createResource(resource) {
    core.validateResource(resource);
    return super.createResource(resource);
  }
}
const router = new FhirRouter(), repository = new ValidatingRepository();

let provider;
async function authority() {
  const client = { client_id: "myopolar", client_secret: secret, scope: "system/*.*" };
  const only = { grant_types: ["client_credentials"], redirect_uris: [], response_types: [] };
  provider ??= new (await import("oidc-provider")).default(`http://127.0.0.1:${port}`, {
    clients: [{ ...client, ...only }],
    scopes: [client.scope],
    routes: { token: "/oauth/token" },
    features: { clientCredentials: { enabled: true }, devInteractions: { enabled: false } },
  });
  return provider;
}

async function answer(request) {
  const [, base, url] = request.url.match(/^\/(\w*)\/?(.*)/);
  const { method, headers } = request, sent = await text(request);
  if (base === "guarded") {
    const token = headers.authorization?.replace(/^Bearer /, "");
    if (!(token && (await (await authority()).ClientCredentials.find(token)))) return [core.unauthorized];
  } else if (base !== "fhir") return [core.notFound];
  if (method === "DELETE" && !url) return repository.clear() ?? [core.allOk];
  const body = sent ? JSON.parse(sent) : undefined;
  const asked = { method, url: `/${url}`, pathname: "", body, params: {}, query: {}, headers };
  return router.handleRequest(asked, repository);
}

http.createServer(async (request, response) => {
  if (request.url.startsWith("/oauth/")) return (await authority()).callback()(request, response);
  const [outcome, resource] = await answer(request);
  response.writeHead(core.getStatus(outcome), { "content-type": "application/fhir+json" });
  response.end(JSON.stringify(resource ?? outcome));
}).listen(Number(port), "127.0.0.1");
