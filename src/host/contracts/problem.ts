export interface Problem {
  message: string;
  remedy?: string;
  file?: string;
  line?: number;
  column?: number;
}
