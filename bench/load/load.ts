/** A number of callers, each of which calls again as soon as it has its answer. */
export interface Load {
  callers: number;
  seconds: number;
}

export interface LoadResult {
  calls: number;
  perSecond: number;
  p50Ms: number;
  p99Ms: number;
}
