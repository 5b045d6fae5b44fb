// Reads a customer's message on stdin, and prints the queue that it belongs in.
import { readFileSync } from "node:fs";

const message = readFileSync(0, "utf8");
const { lookUpOrders = true } = JSON.parse(process.env.GATE_PARAMS ?? "{}");

const queues = { delivery: /parcel|late|arrive/i, billing: /charge|invoice|refund/i };
const queue = Object.keys(queues).find((name) => queues[name].test(message)) ?? "general";

const order = message.match(/\b[A-Z]\d+\b/)?.[0];
const calls = order && lookUpOrders ? [{ name: "find_order", arguments: { id: order } }] : [];

console.log(JSON.stringify({ output: queue, tool_calls: calls }));
