// What workers.py does, with worker threads and a lock in shared memory.
'use strict';
const { once } = require('node:events');
const net = require('node:net');
const { setTimeout } = require('node:timers/promises');
const { Worker, isMainThread, workerData } = require('node:worker_threads');

// The indexes of the shared words. The order of the answers follows them.
const [LOCK, TOTAL, COUNT, ORDER] = [0, 1, 2, 3];

async function work({ worker, port, shared }) {
  const connection = net.connect(port, '127.0.0.1');
  for (let turn = 0; turn < 5; turn++) {
    await setTimeout(2);
    connection.write(Buffer.of(10 * worker + turn));
    const [answer] = await once(connection, 'data');
    while (Atomics.exchange(shared, LOCK, 1) === 1) Atomics.wait(shared, LOCK, 1);
    shared[TOTAL] += answer[0];
    shared[ORDER + shared[COUNT]++] = worker;
    Atomics.store(shared, LOCK, 0);
    Atomics.notify(shared, LOCK, 1);
  }
  connection.end();
}

async function main() {
  const server = net.createServer((connection) => {
    connection.on('data', (question) => connection.write(Buffer.of(2 * question[0])));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const shared = new Int32Array(new SharedArrayBuffer(4 * (ORDER + 15)));
  const start = (worker) => new Worker(__filename, { workerData: { worker, port, shared } });
  await Promise.all([0, 1, 2].map((worker) => once(start(worker), 'exit')));
  console.log(`total ${shared[TOTAL]}`);

  const unanswered = net.connect(port, '127.0.0.1');
  await once(unanswered, 'connect');
  await once(unanswered.setTimeout(20), 'timeout');
  console.log('timed out');
  await once(unanswered.end(), 'close');
  server.close();
  console.log(`order ${shared.slice(ORDER).join('')}`);
}

if (isMainThread) {
  main();
} else {
  work(workerData);
}
