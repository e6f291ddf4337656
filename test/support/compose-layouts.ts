import fc from 'fast-check';

/** Compose files whose service `train` lacks something, laid out in many ways. `shm` is what a fix must leave for a 4 GiB grant. */
export const composeLayouts = fc
  .record({
    indent: fc.constantFrom(2, 3, 4),
    ending: fc.constantFrom('\n', '\r\n'),
    lastEnding: fc.boolean(),
    comment: fc.constantFrom('', ' # why: because'),
    size: fc.constantFrom(
      [undefined, '4g'],
      ['64m', '4g'],
      ['"1gb"', '4g'],
      ["'512M'", '4g'],
      ['2048', '4g'],
      ['16Gi', '16g'],
      ['32g', '32g'],
      ['*small', '4g'],
    ),
    ulimits: fc.constantFrom(
      [],
      ['ulimits: { nofile: 64 }'],
      ['ulimits:', '\tmemlock: -1'],
      ['ulimits:', '\tnofile:', '\t\tsoft: 64', '\t\thard: 128'],
      ['ulimits: *limits'],
      ['ulimits:', '\t<<: *limits'],
    ),
    tail: fc.constantFrom(
      [],
      ['command: >', '\tpython', '\ttrain.py', ''],
      ['volumes:', '- .:/w'],
      ['environment:', '\tKEY:'],
      ['command: [a,', '\tb]'],
    ),
    style: fc.constantFrom('block', 'merge', 'flow'),
    trainFirst: fc.boolean(),
  })
  .map(({ indent, ending, lastEnding, comment, size: [size, shm], ulimits, tail, style, trainFirst }) => {
    const own = ['image: pytorch/pytorch', ...(size ? [`shm_size: ${size}`] : [])];
    const body = [
      ...(style === 'merge' ? ['<<: *common'] : []),
      ...[...own, ...ulimits].map((line) => line + comment),
      ...tail,
    ];
    const train =
      style === 'flow'
        ? [`train: { ${own.join(', ')} }${comment}`]
        : ['train:', ...body.map((line) => line && `\t${line}`)];
    const db = ['# the database', 'db:', '\t<<: *common', "\timage: 'postgres:16'"];
    const anchors = ['x-common: &common', '\tshm_size: &small 128m', '\tulimits: &limits', '\t\tnofile: 100', ''];
    const lines = [
      ...anchors,
      'services:',
      ...(trainFirst ? [...train, ...db] : [...db, ...train]).map((line) => line && `\t${line}`),
    ];
    return { text: lines.join(ending).replaceAll('\t', ' '.repeat(indent)) + (lastEnding ? ending : ''), shm };
  });
