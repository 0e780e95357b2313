// A class A device's frames, made and opened by lora-packet. One JSON call on each line.
const lora = require("lora-packet");

const bytes = (hex) => Buffer.from(hex, "hex");
const hex = (buffer) => (buffer ?? Buffer.alloc(0)).toString("hex");
const high = (counter) => Buffer.from([(counter >>> 16) & 0xff, counter >>> 24]);

const calls = {
  joinRequest({ devEui, appKey, nonce }) {
    const fields = { MType: "Join Request", AppEUI: Buffer.alloc(8), DevEUI: bytes(devEui), DevNonce: bytes(nonce) };
    return hex(lora.fromFields(fields, null, null, bytes(appKey)).getPHYPayload());
  },

  joinAccept({ frame, appKey, nonce }) {
    const accept = lora.fromWire(lora.decryptJoinAccept(lora.fromWire(bytes(frame)), bytes(appKey)));
    const keys = lora.generateSessionKeys(bytes(appKey), accept.NetID, accept.AppNonce, bytes(nonce));
    return {
      isGenuine: lora.verifyMIC(accept, undefined, bytes(appKey)),
      channels: hex(accept.CFList),
      session: { devAddr: hex(accept.DevAddr), nwkSKey: hex(keys.NwkSKey), appSKey: hex(keys.AppSKey) },
    };
  },

  uplink({ devAddr, nwkSKey, appSKey, counter, port, payload, confirmed, ack, options }) {
    const fields = {
      MType: confirmed ? "Confirmed Data Up" : "Unconfirmed Data Up",
      DevAddr: bytes(devAddr),
      FCtrl: { ACK: ack },
      FCnt: counter & 0xffff,
      FOpts: bytes(options),
      FPort: port,
      payload: bytes(payload),
    };
    return hex(lora.fromFields(fields, bytes(appSKey), bytes(nwkSKey), undefined, high(counter)).getPHYPayload());
  },

  downlink({ frame, nwkSKey, appSKey }) {
    const packet = lora.fromWire(bytes(frame));
    const port = packet.getFPort();
    return {
      isGenuine: lora.verifyMIC(packet, bytes(nwkSKey), undefined, high(0)),
      confirmed: packet.isConfirmed(),
      ack: packet.getFCtrlACK(),
      pending: packet.getFCtrlFPending(),
      counter: packet.getFCnt(),
      options: hex(packet.FOpts),
      port,
      payload: port ? hex(lora.decrypt(packet, bytes(appSKey), bytes(nwkSKey), high(0))) : "",
    };
  },
};

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { call, ...fields } = JSON.parse(line);
  console.log(JSON.stringify(calls[call](fields)));
});
