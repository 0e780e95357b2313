//! Over-the-air activation.

use crate::crypto::{Block, Mic, SessionKeys, same_mic};
use crate::frame::{JOIN_ACCEPT, JOIN_REQUEST};
use crate::{DevAddr, Eui, Key};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JoinRequest {
    pub join_eui: Eui,
    pub dev_eui: Eui,
    pub dev_nonce: u16,
    pub(crate) mic: Mic,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct JoinAccept {
    /// 24 bits, like `net_id`.
    pub(crate) join_nonce: u32,
    pub(crate) net_id: u32,
    pub(crate) dev_addr: DevAddr,
    pub(crate) dl_settings: u8,
    pub(crate) rx_delay: u8,
    pub(crate) cf_list: Option<Block>,
}

impl JoinRequest {
    pub(crate) fn signed(app_key: &Key, join_eui: Eui, dev_eui: Eui, dev_nonce: u16) -> Self {
        let request = Self { join_eui, dev_eui, dev_nonce, mic: [0; 4] };
        Self { mic: app_key.mic(&[&request.signed_part()]), ..request }
    }

    /// From the bytes after the header.
    pub(crate) fn decode(rest: &[u8]) -> Option<Self> {
        let (&join_eui, rest) = rest.split_first_chunk()?;
        let (&dev_eui, rest) = rest.split_first_chunk()?;
        let (&dev_nonce, mic) = rest.split_first_chunk()?;
        Some(Self {
            join_eui: Eui(u64::from_le_bytes(join_eui)),
            dev_eui: Eui(u64::from_le_bytes(dev_eui)),
            dev_nonce: u16::from_le_bytes(dev_nonce),
            mic: mic.try_into().ok()?,
        })
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [&self.signed_part()[..], &self.mic].concat()
    }

    pub(crate) fn is_signed(&self, app_key: &Key) -> bool {
        same_mic(self.mic, app_key.mic(&[&self.signed_part()]))
    }

    fn signed_part(&self) -> Vec<u8> {
        let mut bytes = vec![JOIN_REQUEST];
        bytes.extend(self.join_eui.0.to_le_bytes());
        bytes.extend(self.dev_eui.0.to_le_bytes());
        bytes.extend(self.dev_nonce.to_le_bytes());
        bytes
    }
}

impl JoinAccept {
    /// The server uses AES backwards here, so that a device only ever has to encrypt.
    pub(crate) fn seal(&self, app_key: &Key) -> Vec<u8> {
        let clear = [&self.fields()[..], &self.mic(app_key)].concat();
        let sealed = clear.as_chunks().0.iter().flat_map(|block| app_key.decrypt(*block));
        [JOIN_ACCEPT].into_iter().chain(sealed).collect()
    }

    /// From the bytes after the header. `None` if they were sealed with another key.
    pub(crate) fn open(sealed: &[u8], app_key: &Key) -> Option<Self> {
        let clear: Vec<u8> =
            sealed.as_chunks().0.iter().flat_map(|block| app_key.encrypt(*block)).collect();
        let (fields, &mic) = clear.split_last_chunk()?;
        let (&[j0, j1, j2, n0, n1, n2], rest) = fields.split_first_chunk()?;
        let (&[a, b, c, d, dl_settings, rx_delay], cf_list) = rest.split_first_chunk()?;
        let accept = Self {
            join_nonce: u32::from_le_bytes([j0, j1, j2, 0]),
            net_id: u32::from_le_bytes([n0, n1, n2, 0]),
            dev_addr: DevAddr(u32::from_le_bytes([a, b, c, d])),
            dl_settings,
            rx_delay,
            cf_list: cf_list.try_into().ok(),
        };
        same_mic(mic, accept.mic(app_key)).then_some(accept)
    }

    pub(crate) fn mic(&self, app_key: &Key) -> Mic {
        app_key.mic(&[&[JOIN_ACCEPT], &self.fields()])
    }

    fn fields(&self) -> Vec<u8> {
        let mut bytes = self.join_nonce.to_le_bytes()[..3].to_vec();
        bytes.extend(&self.net_id.to_le_bytes()[..3]);
        bytes.extend(self.dev_addr.0.to_le_bytes());
        bytes.extend([self.dl_settings, self.rx_delay]);
        bytes.extend(self.cf_list.iter().flatten());
        bytes
    }
}

impl SessionKeys {
    pub(crate) fn derive(app_key: &Key, join_nonce: u32, net_id: u32, dev_nonce: u16) -> Self {
        let key = |tag| {
            let mut block = [0; 16];
            block[0] = tag;
            block[1..4].copy_from_slice(&join_nonce.to_le_bytes()[..3]);
            block[4..7].copy_from_slice(&net_id.to_le_bytes()[..3]);
            block[7..9].copy_from_slice(&dev_nonce.to_le_bytes());
            Key::new(app_key.encrypt(block))
        };
        Self { network: key(1), application: key(2) }
    }
}
