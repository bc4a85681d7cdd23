import { setTimeout as sleep } from 'node:timers/promises';

/** Repeats a request until its answer is accepted or `wait_for` seconds have passed, and gives the last answer. */
export async function retry<Answer>(
  { wait_for, request_interval }: { readonly wait_for: number | null; readonly request_interval: number },
  signal: AbortSignal,
  ask: () => Promise<Answer>,
  isAccepted: (answer: Answer) => boolean,
): Promise<Answer> {
  const deadline = performance.now() + (wait_for ?? 0) * 1000;
  for (;;) {
    const answer = await ask();
    if (isAccepted(answer) || performance.now() >= deadline) return answer;
    await sleep(request_interval * 1000, undefined, { signal });
  }
}
