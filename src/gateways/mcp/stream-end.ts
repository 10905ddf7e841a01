/**
 * The library's client leaves a request waiting when its HTTP stream ends for good without an answer, and hands a
 * transport none of a call's options but its headers. So the callback for that event travels among them, under this key.
 */
export const ON_STREAM_END = Symbol('onStreamEnd');

export interface CallHeaders {
  readonly [name: string]: string;
  readonly [ON_STREAM_END]?: () => void;
}
