// The JSON that the server sends.

interface Failure {
  code: string;
  message: string;
  help?: string | null;
  stageId?: string;
  stageName?: string;
}

interface Usage {
  inputTokens: number;
  cachedInputTokens: number;
  outputTokens: number;
  costUsd?: number;
}

interface Question {
  stageId: string;
  promptId: string;
  promptKind: string;
  message: string;
  choices?: string[];
  initial?: string;
}

interface Run {
  runId: string;
  name: string;
  status: string;
  resumable: boolean;
  inputGist: string;
  outputGist: string;
  error?: Failure;
  exitReason?: string;
  createdAt: number;
  elapsedMs: number;
  usage: Usage;
  counts: Record<string, number>;
  waiting: { rateLimit: number; budget: number };
  awaitingInput: Question[];
  warnings: Failure[];
  resultWarnings: Failure[];
  owner?: string;
  queue?: string;
  forkedFrom?: string;
  batch?: {
    rows: Record<string, number>;
    rowsWithWarnings: number;
    fileRows: number;
    jobs: number;
    projected?: Usage;
  };
  row?: number;
}

interface Span {
  phase: string;
  from: number;
  to: number | null;
}

interface RunNode {
  id: string;
  name: string;
  kind: string;
  status: string;
  attempts: number;
  held: number;
  startedAt?: number;
  endedAt?: number;
  model?: string;
  usage?: Usage;
  summary?: string;
  error?: Failure;
  warnings: Failure[];
  spans: Span[];
}

interface Card {
  label: string;
  members: number[];
  row: number;
  column: number;
}

interface Diagram {
  cards: Card[];
  edges: { from: number; to: number }[];
}

interface Changes {
  run: Run;
  now: number;
  version: number;
  nodeCount: number;
  nodes: [number, RunNode][];
  diagram: Diagram | null;
}

/** All that the page knows of one run. */
interface Board {
  run: Run;
  nodes: RunNode[];
  diagram: Diagram;
  /** The time up to which spans that have not ended are drawn. */
  now: number;
}

interface Passage {
  text?: string;
  html?: string;
  cut: number;
}

interface Field {
  name: string | null;
  value: Passage;
}

interface Entry {
  role: string;
  timestamp: number;
  source?: string;
  model?: string;
  toolCalls?: { id: string; name: string }[];
  arguments: Field[][];
  toolName?: string;
  toolCallId?: string;
  isError?: boolean;
  body: Passage | null;
}

interface Letter {
  delivery: string;
  text: string;
}

interface Detail extends Omit<RunNode, "spans"> {
  question?: Question;
  heldMessages: Letter[];
  undelivered: Letter[];
  result: Field[];
  entries: Entry[];
}

interface Draft {
  html: string;
  hasStart: boolean;
  hasMovedOn: boolean;
}

interface Sent {
  status: string;
  delivery: string;
  message?: string;
}

/** A piece of the page that is drawn again as its run changes. */
interface View {
  element: HTMLElement;
  update(): void;
}
