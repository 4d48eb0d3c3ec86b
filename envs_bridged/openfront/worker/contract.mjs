// The names and numbers of envs_native/openfront/scene.py, which Python passes as an argument.

export const CHECKOUT = process.argv[2]; // The user's, or a copy of one of its commits.
export const INSTALLED = process.argv[4]; // The user's, which has the packages.
const given = JSON.parse(process.argv[3]);
export const { CELL, BLOCK, CROP, HUMAN, BOT, NATION, FREE, OWN, FOREIGN, ALLIED } = given;
export const { STRUCTURES, BOMBS, BUILDS, UNITS, ORDERS } = given;

const bits = (names) => Object.fromEntries(names.map((name, place) => [name, 1 << place]));
export const MAY = bits(ORDERS.map((order) => order.name));
export const TIE = bits(given.TIES);
export const SITE = bits(given.SITES);

/** Its text is all that the user needs, so it is reported without a stack. */
export class Refusal extends Error {}
