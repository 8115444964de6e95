// Generated from the Python types by `make generate`. Do not edit.
export type Contrast = { label: string; estimate: Estimate; isClear: boolean };
export type DeltaParts = { neverStarted: number; cutOff: number; startUp: number; budget: number; outOfMemory: number; finishedWorse: number; finishedBetter: number };
export type DifferenceChart = { title: string; meaning: string; ofDeltas: boolean; rows: Array<Contrast>; notes: Array<string> };
export type Distribution = { count: number; mean: number; p50: number; p90: number; p99: number; max: number };
export type Estimate = { a: number; b: number; difference: number; interval: Array<number> | null; note: string | null; pairs: number };
export type Grade = "Graded" | "GraderError" | "NotGraded";
export type Intervals = { basis?: string; isolatedScore?: Array<number>; streamScore?: Array<number>; delta?: Array<number>; note?: string };
export type Performance = { tier: string | null; policy: string | null; serving: ServingStats };
export type ReportData = { scores: Array<ScoreRow>; differences: Array<DifferenceChart>; performance: Array<Performance>; excluded: Array<string>; trials: Array<TrialChart> };
export type Result = { tier: string; policy?: string; isolatedScore?: number; streamScore?: number; delta?: number; deltaParts?: DeltaParts; intervals?: Intervals; throughput?: number; isolatedPassRate?: number; streamPassRate?: number; neverStartedPercent?: number; cpuWhileWaitingPercent?: number; idleCoreSeconds?: number; startUpSeconds?: number; scored: number; leftOut: number; excluded: number; graderErrors: number; unconfirmedGrades?: number; rejectedGrades?: number; promptDigest?: string; tools?: Array<string> };
export type ScoreRow = { result: Result; parts: Record<string, number>; deltaInterval: string };
export type ServingStats = { turns: number; failedTurns: number; turnsWithoutUsage: number; latency: Distribution | null; timeToFirstToken: Distribution | null; timePerOutputToken: Distribution | null; system_tps: number | null; e2e_avg_interactivity: number | null; inputTokens: number | null; outputTokens: number | null; cacheReusePercent: number | null; costUsd: number | null; byTurn: Array<TurnNumberStats> };
export type SweepPoint = { section: string; machine: string; policy: string; slots: number | null; score: number | null; interval: Array<number> | null };
export type TaskBar = [id: string, released: number | null, started: number | null, ended: number | null, outcome: string, grade: Grade | null, credit: number | null, message: string, usage: [number, number] | null];
export type Timeline = { step: number; cpu: Array<number>; memory: Array<number> };
export type TrialChart = { title: string; policy: string; seconds: number; use: Timeline; tasks: Array<TaskBar> };
export type TurnNumberStats = { number: number; turns: number; latency: number; contextTokens: number | null; cacheReusePercent: number | null };
