// The local page. Whatever comes from the agent reaches the document through textContent alone.

const REFRESH_MS = 2000;
const ANSWER_MS = 10000;
const DRAW_MS = 200;
const PLOT_MS = 5 * 60 * 1000;
const MAX_LISTED_DEVICES = 200;
const TASKS_PER_PAGE = 10;
const MAX_LISTED_TASKS = 1000;

// Words

const LANGUAGES = ["en", "zh"];

const PHRASES = {
  otherLanguage: ["中文", "English"],
  token: ["Access token", "访问令牌"],
  tokenHint: [
    "The token or read_token under [http] in the gateway's configuration.",
    "即网关配置文件 [http] 中的 token 或 read_token。",
  ],
  wrongToken: ["The gateway refused this token.", "令牌不正确，网关拒绝访问。"],
  signIn: ["Sign in", "登录"],
  signOut: ["Sign out", "退出"],
  unreachable: [
    "The gateway does not answer, so this page may be out of date. It keeps trying. Check the connection, then run: systemctl status metergate",
    "网关无响应，页面内容可能已过时，正在重试。请检查网络连接，然后运行：systemctl status metergate",
  ],
  noAnswer: ["The gateway did not answer.", "网关无响应。"],
  uplink: ["Uplink", "上行链路"],
  backlog: ["Records waiting", "待上传记录"],
  journal: ["Journal", "本地存储"],
  devicesOnline: ["Devices online", "在线设备"],
  plot: ["Backlog, up to 5 min", "积压趋势（最近 5 分钟）"],
  peak: ["peak {}", "峰值 {}"],
  uplinkError: ["Uplink: {}", "上行链路：{}"],
  journalError: ["Journal: {}", "本地存储：{}"],
  linkError: ["Link {}: {}", "链路 {}：{}"],
  quarantined: ["Records that the broker has rejected: {}", "被 Kafka 拒收的记录：{} 条"],
  hoursLeft: ["The journal has room for about {} h more.", "本地存储约可再保存 {} 小时。"],
  draining: ["The backlog will be gone in about {} s.", "积压预计 {} 秒后传完。"],
  strangers: ["Heard, but not configured: {}", "已发现但尚未配置：{}"],
  devices: ["Devices", "设备"],
  filter: ["Find by name or link", "按名称或链路查找"],
  noDevices: ["No device is configured. To find some: metergate scan", "尚未配置设备。可用 metergate scan 搜索。"],
  noMatch: ["No device matches.", "没有匹配的设备。"],
  unlisted: ["{} more. Type a name to find them.", "另有 {} 台，请输入名称查找。"],
  link: ["Link {}", "链路 {}"],
  lastSeen: ["last heard {}", "最近通信 {}"],
  ratios: [
    "{}. Live values are the meter's own. The results of a read are multiplied by the ratios.",
    "{}。实时值为表计原始读数；抄读结果已乘变比。",
  ],
  noValues: ["No values since the agent started.", "启动以来尚无数据。"],
  readNow: ["Ask the device", "即时抄读"],
  read: ["Read", "抄读"],
  readHint: ["With nothing ticked, it reads the usual items.", "不勾选则抄读默认数据项。"],
  usualItems: ["Usual items", "默认数据项"],
  retry: ["Retry", "重试"],
  tasks: ["Tasks", "任务"],
  noTasks: ["No tasks yet.", "暂无任务。"],
  older: ["Show older", "显示更早的任务"],
  cancel: ["Cancel", "取消"],
};

// A state's third column is its colour.
const STATES = new Map(Object.entries({
  up: ["Up", "正常", "good"],
  down: ["Down", "中断", "bad"],
  connecting: ["Connecting", "连接中", "busy"],
  online: ["Online", "在线", "good"],
  offline: ["Offline", "离线", "bad"],
  unknown: ["Unknown", "未知", "doubtful"],
  queued: ["Queued", "排队中", "busy"],
  running: ["Running", "执行中", "busy"],
  sent: ["Sent", "已下发", "busy"],
  succeeded: ["Done", "成功", "good"],
  partial: ["Partly done", "部分成功", "doubtful"],
  failed: ["Failed", "失败", "bad"],
  expired: ["Expired", "已过期", "bad"],
  cancelled: ["Cancelled", "已取消", "bad"],
}));

const ACTIONS = new Map(Object.entries({
  read: ["Read", "抄读"],
  write: ["Write", "写入"],
  "set-clock": ["Set clock", "校时"],
  downlink: ["Downlink", "下发"],
}));

const ITEMS = new Map(Object.entries({
  energy: ["energy", "电能示值"],
  instant: ["instant", "瞬时量"],
  demand: ["demand", "需量"],
  ratio: ["ratio", "变比"],
  tariff: ["tariff", "费率"],
  prepaid: ["prepaid", "预付费"],
  clock: ["clock", "时钟"],
  status: ["status", "状态"],
  version: ["version", "版本"],
}));

// The reader's choice, else the gateway's, else the browser's.
function language() {
  const wishes = [chosenLanguage, session?.status?.language, navigator.language.slice(0, 2), "en"];
  return wishes.find((wish) => LANGUAGES.includes(wish));
}

const translate = (row) => row[LANGUAGES.indexOf(language())];
const say = (phrase, ...parts) => translate(PHRASES[phrase]).replace(/\{\}/g, () => parts.shift());
const nameIn = (table, key) => (table.has(key) ? translate(table.get(key)) : key);
const count = (number) => Math.round(number).toLocaleString("en");

function size(bytes) {
  const power = Math.min(3, Math.max(1, Math.floor(Math.log2(bytes) / 10)));
  return `${(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

function moment(unixMs) {
  const time = new Date(unixMs);
  const pad = (number) => String(number).padStart(2, "0");
  const clock = [time.getHours(), time.getMinutes(), time.getSeconds()].map(pad).join(":");
  if (time.toDateString() === new Date().toDateString()) return clock;
  return `${time.getFullYear()}-${pad(time.getMonth() + 1)}-${pad(time.getDate())} ${clock}`;
}

// The agent

class Refusal extends Error {}

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
const explain = (error) => (error instanceof Refusal ? error.message : say("noAnswer"));
const asFailure = (error) => ({ state: "failed", items: [], message: explain(error) });
const isGoing = (state) => ["queued", "running", "sent"].includes(state);

// Quotes each "value" number first, since a float would turn 92.7900 into 92.79.
function parseExactly(json) {
  const valueOrString = /"value"\s*:\s*(-?\d[\d.eE+-]*)|"(?:[^"\\]|\\.)*"/g;
  return JSON.parse(json.replace(valueOrString, (all, number) => (number ? `"value":"${number}"` : all)));
}

async function* events(body) {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let unfinished = "";
  for (;;) {
    const { value, done } = await reader.read();
    if (done) return;
    const lines = (unfinished + decoder.decode(value, { stream: true })).split("\n");
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data:")) yield parseExactly(line.slice("data:".length));
    }
  }
}

// All that is known under one token. Signing out drops it, and late answers with it.
class Session {
  constructor(token) {
    this.token = token;
    this.isOpen = true;
    this.isRefused = false;
    this.isReachable = true;
    this.status = null;
    this.backlogs = [];
    this.devices = new Map();
    this.selectedId = null;
    this.tasks = { commands: [], more: false };
    this.taskLimit = TASKS_PER_PAGE;
    this.listError = "";
    this.cancelError = "";
    this.stream = new AbortController();
  }

  close() {
    this.isOpen = false;
    this.stream.abort();
  }

  device(id) {
    if (!this.devices.has(id)) this.devices.set(id, { points: new Map(), items: [], cards: new Map() });
    return this.devices.get(id);
  }

  async request(path, options) {
    // A header takes bytes, not text.
    const token = String.fromCharCode(...new TextEncoder().encode(this.token));
    const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    const response = await fetch(`v1/${path}`, { headers, cache: "no-store", ...options });
    if (response.ok) return response;
    if (response.status === 401) {
      this.isRefused = true;
      if (this.isOpen) signOut();
    }
    const { error, message } = await response.json();
    throw Object.assign(new Refusal(message), { code: error });
  }

  async call(path, method = "GET", body = undefined) {
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), ANSWER_MS);
    try {
      const options = { method, body: JSON.stringify(body), signal: deadline.signal };
      return await (await this.request(path, options)).json();
    } finally {
      clearTimeout(timer);
      drawSoon();
    }
  }

  async keepRefreshing() {
    while (this.isOpen) {
      try {
        await this.refreshStatus();
        this.isReachable = true;
        await Promise.allSettled([this.refreshTasks(), this.refreshItems(), this.refreshCards()]);
      } catch {
        this.isReachable = false;
        // A connection that died in silence would never end by itself.
        this.stream.abort();
      }
      await sleep(REFRESH_MS);
    }
  }

  async keepStreaming() {
    while (this.isOpen) {
      this.stream = new AbortController();
      try {
        const response = await this.request("stream", { signal: this.stream.signal });
        // The snapshot that comes first replaces them.
        for (const device of this.devices.values()) device.points.clear();
        for await (const change of events(response.body)) this.merge(change);
      } catch {
        // The status is asked for as well, and its failure tells the reader.
      }
      await sleep(REFRESH_MS);
    }
  }

  merge({ deviceId, ct, pt, points }) {
    const device = Object.assign(this.device(deviceId), { ct, pt });
    for (const point of points) device.points.set(point.pointCode, point);
    drawSoon();
  }

  async refreshStatus() {
    this.status = await this.call("status");
    const now = performance.now();
    this.backlogs = this.backlogs.filter(({ at }) => now - at < PLOT_MS);
    this.backlogs.push({ at: now, records: this.status.journal.backlog });
    const ids = this.status.devices.map(({ id }) => id);
    if (!ids.includes(this.selectedId)) this.selectedId = ids[0];
  }

  async refreshTasks() {
    try {
      this.tasks = await this.call(`commands?limit=${this.taskLimit}`);
      this.listError = "";
    } catch (error) {
      this.listError = explain(error);
    }
  }

  async refreshItems() {
    const id = this.selectedId;
    if (id) this.device(id).items = (await this.call(`devices/${encodeURIComponent(id)}`)).items ?? [];
  }

  // Reads are looked up, not waited for: a browser has only six connections to a host.
  async refreshCards() {
    if (!this.selectedId) return;
    const { cards } = this.device(this.selectedId);
    const going = [...cards.values()].filter(({ state, read }) => isGoing(state) && read.cmdId);
    for (const read of new Set(going.map((card) => card.read))) {
      try {
        updateCards(cards, read, await this.call(`commands/${encodeURIComponent(read.cmdId)}`));
      } catch (error) {
        // After any other error the read may still be going, so the next refresh asks again.
        if (error.code === "unknown_command") updateCards(cards, read, asFailure(error));
      }
    }
  }

  async read(deviceId, items) {
    const { cards } = this.device(deviceId);
    const read = { cmdId: null };
    for (const item of items.length ? items : [USUAL_ITEMS]) {
      cards.set(item, { item, read, state: "running", text: "" });
    }
    draw();
    const command = { deviceId, action: "read", items: items.length ? items : undefined, waitMs: REFRESH_MS };
    const answer = await this.call("commands", "POST", command).catch(asFailure);
    read.cmdId = answer.cmdId;
    updateCards(cards, read, answer);
    await this.refreshTasks();
  }

  async cancel(cmdId) {
    const cancelling = this.call(`commands/${encodeURIComponent(cmdId)}`, "DELETE");
    this.cancelError = await cancelling.then(() => "", explain);
    await this.refreshTasks();
  }
}

// Stands for a read that names no item, until its answer does. No real item has an empty name.
const USUAL_ITEMS = "";

// Touches only the cards of this read, since a later one may have taken some over.
function updateCards(cards, read, answer) {
  if (cards.get(USUAL_ITEMS)?.read === read && answer.items.length && !isGoing(answer.state)) {
    cards.delete(USUAL_ITEMS);
    for (const { item } of answer.items) cards.set(item, { item, read });
  }
  for (const card of cards.values()) {
    if (card.read !== read) continue;
    const outcome = answer.items.find(({ item }) => item === card.item);
    if (outcome) card.state = outcome.ok ? "succeeded" : "failed";
    else card.state = answer.state === "partial" ? "failed" : answer.state;
    card.text = outcome?.text ?? answer.message ?? "";
  }
}

// Drawing

const find = (selector, within = document) => within.querySelector(selector);

function write(element, text) {
  const wanted = String(text ?? "");
  if (element.textContent !== wanted) element.textContent = wanted;
}

function writeState(element, state) {
  write(element, nameIn(STATES, state));
  element.dataset.tone = STATES.get(state)?.[2] ?? "doubtful";
}

// Keeps the elements of rows that stay, so that focus, ticks and a half-made click survive.
function drawRows(list, template, rows, keyOf, fill) {
  const keys = new Set(rows.map(keyOf));
  const kept = new Map();
  for (const element of [...list.children]) {
    if (keys.has(element.dataset.key)) kept.set(element.dataset.key, element);
    else element.remove();
  }
  rows.forEach((row, index) => {
    const element = kept.get(keyOf(row)) ?? find(template).content.firstElementChild.cloneNode(true);
    element.dataset.key = keyOf(row);
    if (list.children[index] !== element) list.insertBefore(element, list.children[index] ?? null);
    fill(element, row);
  });
}

let isDrawDue = false;

function drawSoon() {
  if (isDrawDue) return;
  isDrawDue = true;
  setTimeout(() => {
    isDrawDue = false;
    draw();
  }, DRAW_MS);
}

function draw() {
  const status = session?.isOpen ? session.status : null;
  document.documentElement.lang = language() === "zh" ? "zh-CN" : "en";
  document.title = status ? `${status.gatewayId} · metergate` : "metergate";
  for (const element of document.querySelectorAll("[data-say]")) write(element, say(element.dataset.say));
  write(find("#gateway"), status?.gatewayId);
  find("#sign-in").hidden = Boolean(session?.isOpen);
  find("#sign-out").hidden = !session?.isOpen;
  find("#wrong-token").hidden = !session?.isRefused;
  find("#unreachable").hidden = !session?.isOpen || session.isReachable;
  find("main").hidden = !status;
  if (!status) return;
  find("main").classList.toggle("stale", !session.isReachable);
  drawUplink(status);
  drawPlot(session.backlogs);
  drawDeviceList(status.devices);
  drawDevice(status.devices.find(({ id }) => id === session.selectedId));
  drawTasks(session.tasks);
}

function drawUplink({ uplink, journal, devices, links = [], unknownTerminals }) {
  writeState(find("#uplink-state"), uplink.state);
  write(find("#backlog"), count(journal.backlog));
  write(find("#journal-size"), size(journal.bytes));
  write(find("#online"), `${devices.filter(({ state }) => state === "online").length} / ${devices.length}`);

  const strangers = unknownTerminals.slice(0, 5).map(({ link, address }) => `${address} (${link})`);
  const problems = [
    uplink.state !== "up" && uplink.lastError && say("uplinkError", uplink.lastError),
    ...Object.values(uplink.topicErrors ?? {}).map((error) => say("uplinkError", error)),
    uplink.quarantined && say("quarantined", count(uplink.quarantined)),
    journal.lastError && say("journalError", journal.lastError),
    ...links.map(({ id, lastError }) => lastError && say("linkError", id, lastError)),
  ];
  const notes = [
    uplink.state === "down" && journal.hoursLeft && say("hoursLeft", count(journal.hoursLeft)),
    uplink.drainSeconds && say("draining", count(uplink.drainSeconds)),
    strangers.length && say("strangers", strangers.join(", ")),
  ];
  drawRows(find("#notices"), "#notice-row", [...problems, ...notes].filter(Boolean), String, (row, text) => {
    row.className = problems.includes(text) ? "problem" : "note";
    write(row, text);
  });
}

function drawPlot(backlogs) {
  const peak = Math.max(...backlogs.map(({ records }) => records));
  const start = backlogs[0].at;
  const span = backlogs[backlogs.length - 1].at - start || 1;
  // With a floor under the scale, one record on its way does not look like an outage.
  const top = Math.max(peak, 20);
  const line = backlogs.map(({ at, records }) => `${(100 * (at - start)) / span},${97 - (92 * records) / top}`);
  find("#plot-line").setAttribute("points", line.join(" "));
  find("#plot-area").setAttribute("points", line.length > 1 ? `0,100 ${line.join(" ")} 100,100` : "");
  write(find("#peak"), say("peak", count(peak)));
}

const ratiosOf = ({ ct, pt }) => [ct && `CT ${ct}`, pt && `PT ${pt}`].filter(Boolean).join(", ");

// One value, for the list. The name comes last, where a narrow row cuts it off.
function preview(device) {
  const [first] = device.points.values();
  if (!first) return "";
  const value = first.unit ? `${first.value} ${first.unit}` : `${first.value}`;
  return [value, ratiosOf(device), first.pointCode].filter(Boolean).join(" · ");
}

function drawDeviceList(devices) {
  const filter = find("#filter");
  filter.placeholder = say("filter");
  filter.setAttribute("aria-label", say("filter"));
  const wanted = filter.value.trim().toLowerCase();
  const matches = devices.filter(({ id, link }) => `${id} ${link}`.toLowerCase().includes(wanted));
  const listed = matches.slice(0, MAX_LISTED_DEVICES);
  drawRows(find("#device-list"), "#device-row", listed, ({ id }) => id, (row, { id, link, state }) => {
    write(find(".name", row), id);
    writeState(find(".state", row), state);
    write(find(".note", row), preview(session.device(id)) || say("link", link));
    find("button", row).setAttribute("aria-current", id === session.selectedId);
    find("button", row).onclick = () => select(id);
  });
  let note = "";
  if (!matches.length) note = say(devices.length ? "noMatch" : "noDevices");
  if (matches.length > listed.length) note = say("unlisted", count(matches.length - listed.length));
  write(find("#device-note"), note);
}

function drawDevice(device) {
  find("#device").hidden = !device;
  if (!device) return;
  const { id, link, state, lastSeenTs, lastError } = device;
  const { points, items, cards } = session.device(id);
  const facts = [say("link", link), lastSeenTs && say("lastSeen", moment(lastSeenTs))];
  const ratios = ratiosOf(session.device(id));
  write(find("#device-name"), id);
  writeState(find("#device-state"), state);
  write(find("#device-facts"), facts.filter(Boolean).join(" · "));
  write(find("#device-error"), lastError);
  write(find("#ratios"), ratios && say("ratios", ratios));

  find("#no-values").hidden = points.size > 0;
  find("#values").classList.toggle("stale", state === "offline");
  drawRows(find("#values"), "#value-row", [...points.values()], ({ pointCode }) => pointCode, (row, point) => {
    write(find(".name", row), point.pointCode);
    write(find(".value", row), point.value);
    write(find(".unit", row), point.unit);
    write(find("time", row), moment(point.sourceTs));
  });

  drawRows(find("#items"), "#item-row", items, String, (row, item) => {
    find("input", row).value = item;
    write(find("span", row), nameIn(ITEMS, item));
  });
  find("#read button").disabled = [...cards.values()].some((card) => card.state === "running");
  drawCards(id, [...cards.values()]);
}

function drawCards(deviceId, cards) {
  drawRows(find("#cards"), "#card-row", cards, ({ item }) => item, (row, { item, state, text }) => {
    const retry = find("button", row);
    write(find(".name", row), item === USUAL_ITEMS ? say("usualItems") : nameIn(ITEMS, item));
    writeState(find(".state", row), state);
    row.dataset.tone = find(".state", row).dataset.tone;
    write(find("p", row), text);
    write(retry, say("retry"));
    retry.hidden = state === "succeeded" || isGoing(state);
    retry.onclick = () => session.read(deviceId, item === USUAL_ITEMS ? [] : [item]);
  });
}

function drawTasks({ commands, more }) {
  write(find("#task-error"), session.cancelError || session.listError);
  find("#no-tasks").hidden = commands.length > 0;
  find("#more-tasks").hidden = !more || session.taskLimit >= MAX_LISTED_TASKS;
  drawRows(find("#task-list"), "#task-row", commands, ({ cmdId }) => cmdId, (row, task) => {
    const cancel = find("button", row);
    const outcomes = task.items.map(({ item, ok }) => `${ok ? "✓" : "✗"}\u00a0${nameIn(ITEMS, item)}`);
    row.title = task.cmdId;
    write(find("time", row), moment(task.acceptedTs));
    write(find(".name", row), task.deviceId);
    write(find(".action", row), nameIn(ACTIONS, task.action));
    writeState(find(".state", row), task.state);
    write(find("p", row), task.message ?? outcomes.join("\u2003"));
    write(cancel, say("cancel"));
    cancel.hidden = !(task.state === "queued" || (task.action === "read" && isGoing(task.state)));
    cancel.onclick = () => session.cancel(task.cmdId);
  });
}

// What the reader does

// The tab remembers the token and the language, unless the browser forbids storage.
function recall(key) {
  try {
    return sessionStorage.getItem(key);
  } catch {
    return null;
  }
}

function remember(key, value) {
  try {
    sessionStorage.setItem(key, value);
  } catch {
    // Then the next load asks again.
  }
}

function signIn(token) {
  remember("token", token);
  session = new Session(token);
  session.keepRefreshing();
  session.keepStreaming();
  draw();
}

function signOut() {
  remember("token", "");
  session.close();
  for (const list of document.querySelectorAll("main ul, #items")) list.replaceChildren();
  draw();
  find("#token").focus();
}

function select(id) {
  session.selectedId = id;
  // If this fails, the next refresh asks again.
  session.refreshItems().catch(() => {});
  find("#read").reset();
  draw();
  find("#device-name").scrollIntoView({ block: "nearest" });
}

find("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn(find("#token").value.trim());
  event.target.reset();
};

find("#read").onsubmit = (event) => {
  event.preventDefault();
  const ticked = [...document.querySelectorAll("#items :checked")].map(({ value }) => value);
  session.device(session.selectedId).cards.clear();
  session.read(session.selectedId, ticked);
};

find("#language").onclick = () => {
  chosenLanguage = language() === "zh" ? "en" : "zh";
  remember("language", chosenLanguage);
  draw();
};

find("#more-tasks").onclick = () => {
  session.taskLimit = Math.min(MAX_LISTED_TASKS, 2 * session.taskLimit);
  session.refreshTasks();
};

find("#sign-out").onclick = signOut;
find("#filter").oninput = draw;

let session = null;
let chosenLanguage = recall("language");
if (recall("token")) signIn(recall("token"));
else draw();
