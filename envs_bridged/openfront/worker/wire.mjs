// Websocket frames: binary if the checkout has an encoder of its own, and otherwise JSON text.
// `players` are those of the game's start message, or null before it.

import { engine, parse } from "./engine.mjs";

const isBinary = () => "encodeClientMessage" in engine;
const context = (players) => (players ? engine.createGameWireContext(players) : undefined);

/** A string for a text frame, or else bytes. */
export function encode(given, players) {
  const message = parse(engine.ClientMessageSchema, given, `our ${given.type} message`);
  if (!isBinary()) return JSON.stringify(message);
  return Uint8Array.from(engine.encodeClientMessage(message, context(players)));
}

/** The server's message, or null if the bytes are none. */
export function decode(bytes, players) {
  try {
    if (isBinary()) return engine.decodeServerMessage(bytes, context(players));
    return engine.ServerMessageSchema.parse(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    return null;
  }
}
