import { useEffect, useRef, useState } from "react";
import { isTraining } from "../commands/conditions";
import type { Action, Arguments } from "../editor/connection";
import { useAnswer, useView } from "../editor/editor";

/**
 * As `useAnswer`, and asked again as the network learns, but never while an answer is awaited.
 * `isStale` is whether the answer is for another question, network or what-if than the present one.
 */
export function useLiveAnswer<Name extends Action>(name: Name, args: Arguments<Name>) {
  const tick = useView((view) => view.shared.training.tick);
  const basis = useView(({ shared }) => `${shared.outline.revision} ${shared.inside.tick}`);
  const training = useView(isTraining);
  const [asked, setAsked] = useState(tick);
  const subject = `${basis} ${JSON.stringify(args)}`;
  const state = useAnswer(name, args, `${asked} ${basis}`);
  const stateWhenAsked = useRef(state);
  useEffect(() => {
    if (tick === asked || state === stateWhenAsked.current) return;
    stateWhenAsked.current = state;
    setAsked(tick);
  }, [tick, asked, state]);
  // While it trains, Python answers null until it has worked an answer out. The last one stays.
  const last = useRef({ state, subject, asked });
  if (state !== last.current.state && state.answer !== null)
    last.current = { state, subject, asked };
  const isStale = last.current.subject !== subject || (!training && last.current.asked !== tick);
  return { ...state, answer: last.current.state.answer ?? undefined, isStale };
}
