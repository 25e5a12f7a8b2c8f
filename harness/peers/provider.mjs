// An OpenID Connect provider on loopback: node provider.mjs CONFIGURATION.json
// It reads its people from a file at every sign-in, and takes anyone's name with no password.
import { generateKeyPairSync } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const read = (file) => JSON.parse(readFileSync(file));
const { issuer, client, people, certificate, key } = read(process.argv[2]);
const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });

const provider = new Provider(issuer, {
  // A native client's loopback address may have any port (RFC 8252), so one provider serves any site.
  clients: [{ ...client, application_type: "native", id_token_signed_response_alg: "ES256" }],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [client.client_secret] },
  claims: { profile: ["preferred_username", "family_name", "given_name", "groups"] },
  features: { devInteractions: { enabled: false } }, // their pages load a font from the internet
  expiresWithSession: () => false,
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...read(people)[sub] }) }),
  renderError: (context, error) => { context.body = error; },
});

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    return response.end(`<!doctype html><title>Hospital</title><link rel="icon" href="data:,">
      <form method="post"><label>Staff number <input name="subject"></label><button>Go on</button></form>`);
  }
  const accountId = new URLSearchParams(await text(request)).get("subject");
  if (!read(people)[accountId]) {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
const answer = (request, response) =>
  request.url.startsWith("/interaction/")
    ? interact(request, response).catch((error) => response.writeHead(400).end(String(error)))
    : protocol(request, response);
const server = certificate
  ? https.createServer({ cert: readFileSync(certificate), key: readFileSync(key) }, answer)
  : http.createServer(answer);
server.listen(new URL(issuer).port, "127.0.0.1");
