// Which operations the two sides have, read from their sources, so that a new one fails the tests
// until a run reaches it.
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { succeeded, type Call } from "./judge";
import { FEDERATION, OPERATIONS } from "./operations";

const REPOSITORY = join(__dirname, "../../../..");

function capturesIn(folder: string, pattern: RegExp): string[] {
  const captures = readdirSync(join(REPOSITORY, folder), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".cc"))
    .flatMap((name) => [...readFileSync(join(REPOSITORY, folder, name), "utf8").matchAll(pattern)])
    .map(([, capture = ""]) => capture);
  if (captures.length === 0) throw new Error(`nothing in ${folder} matches ${pattern.source}`);
  return captures;
}

// Its tables have rows that start with a name and a route.
export function emulatorOperations(): string[] {
  return capturesIn("sandbox/cloud", /\{"(\w+)",\s*"[A-Z]+ \//g);
}

// Each call carries Oracle's name for it, which some helper functions take as an argument.
export function providerOperations(): string[] {
  const named = capturesIn("providers/oci", /\.operation =\s*"(\w+)"/g);
  const passed = capturesIn("providers/oci", /"(\w+)"/g).filter((word) => OPERATIONS.has(word));
  return [...new Set([...named, ...passed, FEDERATION])];
}

// A refusal has no reply to judge, so only a success counts.
export function neverSeen(operations: string[], calls: Call[]): string[] {
  const seen = new Set(calls.filter(succeeded).map((call) => call.operation));
  return operations.filter((name) => !seen.has(name));
}
