export type Encoding = 'utf-8' | 'utf-16le' | 'utf-16be' | 'latin1';

/** Text, with what is needed to save it again as it came. */
export interface SavedText {
  text: string;
  encoding: Encoding;
  bom: boolean;
}

const BOM = '\ufeff';

export function decode(bytes: Buffer): SavedText {
  let encoding = sniffEncoding(bytes);
  let text = encoding === 'utf-8' ? bytes.toString() : new TextDecoder(encoding, { ignoreBOM: true }).decode(bytes);
  if (encoding === 'utf-8' && text.includes('\ufffd') && !Buffer.from(text).equals(bytes)) {
    encoding = 'latin1';
    text = bytes.toString('latin1');
  }
  const bom = text.startsWith(BOM);
  return { text: bom ? text.slice(1) : text, encoding, bom };
}

export function encode({ text, encoding, bom }: SavedText): Buffer {
  const whole = bom ? BOM + text : text;
  return encoding === 'utf-16be' ? Buffer.from(whole, 'utf16le').swap16() : Buffer.from(whole, encoding);
}

/** UTF-16 shows by its mark, or by a zero in every other byte. */
export function sniffEncoding(start: Buffer): Encoding {
  if (start[0] === 0xff && start[1] === 0xfe) return 'utf-16le';
  if (start[0] === 0xfe && start[1] === 0xff) return 'utf-16be';
  const head = start.subarray(0, 512);
  if (!head.includes(0)) return 'utf-8';
  const zeros = (parity: number): number => head.filter((byte, at) => byte === 0 && at % 2 === parity).length;
  const [even, odd] = [zeros(0), zeros(1)];
  if (Math.max(even, odd) < head.length / 4 || Math.min(even, odd) * 4 >= Math.max(even, odd)) return 'utf-8';
  return odd > even ? 'utf-16le' : 'utf-16be';
}
