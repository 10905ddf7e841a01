import { activity, callHook, condition, continueAsNew, defineSignal, setHandler } from 'riser-host/workflow';

export async function Subscribe({ months }) {
  let isDue = false;
  setHandler(defineSignal('due'), () => void (isDue = true));
  await activity('Charge')({ cents: months * 100 });
  await condition(() => isDue);
  await activity('Charge')({ cents: months * 100 + 1 });
  return months > 1 ? continueAsNew({ months: months - 1 }) : { isOver: true };
}

export async function Book({ isDeclined }) {
  await activity('Note')({ tag: 'booking' });
  if (isDeclined) await activity('Refuse')({});
  return { isBooked: true };
}

export async function Travel() {
  const first = await activity('Book')({ isDeclined: true }).catch(() => 'declined');
  return { first, second: await activity('Book')({}) };
}

export async function Quote({ hook }) {
  return callHook(hook, { nights: 3 });
}

export async function Settle(input) {
  await activity('Note')({ ...input, tag: 'settled' });
}
