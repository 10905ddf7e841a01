import { activity, callHook, CancellationScope, isNoBinding } from 'riser-host/workflow';
import type { BookTripInput, BookTripOutput } from './types.gen.ts';

const LIST_PRICE = { flight: 18_000, night: 9500 };

const holdBooking = activity('HoldBooking');
const releaseBooking = activity('ReleaseBooking');
const chargeCard = activity('ChargeCard', { startToCloseTimeout: '10s', retry: { maximumAttempts: 5 } });

export async function BookTrip({ city, nights, card }: BookTripInput): Promise<BookTripOutput> {
  const holds: string[] = [];
  try {
    for (const what of ['flight', 'hotel'] as const) holds.push((await holdBooking({ what, city })).hold);
    const cents = await priceOf(city, nights);
    const { receipt } = await chargeCard({ card, cents });
    return { holds, receipt, cents };
  } catch (error) {
    // A run that is being cancelled could start nothing more outside this scope.
    await CancellationScope.nonCancellable(async () => {
      for (const hold of holds.toReversed()) await releaseBooking({ hold });
    });
    throw error;
  }
}

async function priceOf(city: string, nights: number): Promise<number> {
  try {
    return (await callHook('PriceTrip', { city, nights })).cents;
  } catch (error) {
    if (!isNoBinding(error)) throw error;
    return LIST_PRICE.flight + nights * LIST_PRICE.night;
  }
}
