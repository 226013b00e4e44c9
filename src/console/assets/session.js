// The session's token, caller and permissions, and the server's clock.

const STORAGE_KEY = "docket.token";

/**
 * The roles that have each permission. The server enforces them; the console only uses them to hide
 * pages and buttons.
 */
const READ_PERMISSIONS = {
  monitor: ["admin", "viewer"],
  subscribe: ["admin", "viewer", "terminal", "display"],
  readOrders: ["admin", "viewer", "terminal", "kiosk", "backend", "payments", "customer", "guest"],
  readStore: ["admin", "viewer", "terminal", "kiosk", "backend", "customer", "guest"],
  listStores: ["admin", "viewer", "backend", "customer", "guest"],
};
const WRITE_PERMISSIONS = { operateStore: ["admin", "terminal"], administer: ["admin"] };
const ROLES_BY_PERMISSION = { ...READ_PERMISSIONS, ...WRITE_PERMISSIONS };

/** @typedef {keyof typeof ROLES_BY_PERMISSION} Permission */

/**
 * Returns the result of `callback`, or "" if it has none or storage is unavailable.
 * @param {(storage: Storage) => string | null | void} callback
 */
function withSessionStorage(callback) {
  try {
    return callback(sessionStorage) ?? "";
  } catch {
    // If the browser blocks storage, the token is kept in memory until the page is reloaded.
    return "";
  }
}

export let token = withSessionStorage((storage) => storage.getItem(STORAGE_KEY));
/** @type {Caller | undefined} */
export let caller;
let clockSkewMs = 0;

/** @param {string} secret Empty to sign out. */
export function setToken(secret) {
  token = secret;
  caller = undefined;
  withSessionStorage((storage) =>
    secret ? storage.setItem(STORAGE_KEY, secret) : storage.removeItem(STORAGE_KEY),
  );
}

/**
 * Stores `newCaller`, and measures the skew between the server's and the browser's clocks.
 * @param {Caller} newCaller
 */
export function setCaller(newCaller) {
  caller = newCaller;
  clockSkewMs = Date.parse(newCaller.now) - Date.now();
}

/** Returns the server's time in Unix milliseconds, which is constant on a read-only server. */
export function getServerTime() {
  return caller?.read_only ? Date.parse(caller.now) : Date.now() + clockSkewMs;
}

/**
 * Returns whether the caller has `permission`. A read-only server grants no write permission.
 * @param {Permission} permission
 */
export function hasPermission(permission) {
  if (!caller || (caller.read_only && permission in WRITE_PERMISSIONS)) return false;
  return ROLES_BY_PERMISSION[permission].includes(caller.role);
}

/** Returns whether the server is serving a historical state. */
export function isReadOnly() {
  return caller?.read_only === true;
}
