// The websocket to the server. It reconnects, and has at most one unanswered request.

const MIN_RETRY_DELAY_MS = 250;
const MAX_RETRY_DELAY_MS = 2000;
const MESSAGE_TIMEOUT_MS = 15_000; // the server sends several messages per second

export class Connection {
  isConnected = false;
  #lastMessageTime = Date.now();
  #retryDelay = MIN_RETRY_DELAY_MS;
  #request = "{}";
  #sentRequest = "{}";
  #isWaiting = true;
  #timeoutId = 0;
  #socket;
  #handleMessage;

  /** @param {(message: Sections) => void} handleMessage */
  constructor(handleMessage) {
    this.#handleMessage = handleMessage;
    this.#socket = this.#openSocket();
  }

  /** The seconds since the last message, including any in which the computer was suspended. */
  get messageAge() {
    return Math.max(Date.now() - this.#lastMessageTime, 0) / 1000;
  }

  /** @param {View & {search: string, pointCount: number}} view */
  requestView(view) {
    this.#request = JSON.stringify(view);
    this.#sendRequest();
  }

  #sendRequest() {
    if (this.#isWaiting || !this.isConnected || this.#request === this.#sentRequest) return;
    this.#socket.send(this.#request);
    [this.#sentRequest, this.#isWaiting] = [this.#request, true];
  }

  #openSocket() {
    const socket = new WebSocket(new URL("rows", location.href.replace(/^http/, "ws")));
    socket.onmessage = ({ data }) => {
      [this.isConnected, this.#isWaiting] = [true, false];
      [this.#lastMessageTime, this.#retryDelay] = [Date.now(), MIN_RETRY_DELAY_MS];
      this.#restartTimeout();
      this.#sendRequest();
      this.#handleMessage(JSON.parse(data));
    };
    socket.onclose = () => this.#reconnect();
    this.#restartTimeout();
    return socket;
  }

  #restartTimeout() {
    clearTimeout(this.#timeoutId);
    this.#timeoutId = setTimeout(() => this.#reconnect(), MESSAGE_TIMEOUT_MS);
  }

  /** Replace the socket without waiting for its close event, which a half-open one delays. */
  #reconnect() {
    clearTimeout(this.#timeoutId);
    this.#socket.onclose = null;
    this.#socket.close();
    [this.isConnected, this.#sentRequest] = [false, "{}"];
    setTimeout(() => {
      this.#socket = this.#openSocket();
    }, this.#retryDelay);
    this.#retryDelay = Math.min(2 * this.#retryDelay, MAX_RETRY_DELAY_MS);
  }
}
