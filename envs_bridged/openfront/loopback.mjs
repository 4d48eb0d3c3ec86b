// Keeps OpenFront's server to this machine: `node --import /path/to/loopback.mjs ...`.
// It listens on 127.0.0.1 alone, and its every fetch and outgoing TCP connection fails.

import net from "node:net";

const refusal = () => new Error("loopback.mjs allows no outgoing connections.");
const isPort = (value) => /^\d+$/.test(String(value));

const { listen } = net.Server.prototype;
net.Server.prototype.listen = function (first, ...rest) {
  const callbacks = [first, ...rest].filter((each) => typeof each === "function");
  const options = typeof first === "object" && first ? first : { port: isPort(first) ? first : 0 };
  return listen.call(this, { ...options, host: "127.0.0.1" }, ...callbacks);
};

net.Socket.prototype.connect = function () {
  process.nextTick(() => this.destroy(refusal()));
  return this;
};

globalThis.fetch = async () => {
  throw refusal();
};
