import { useEffect, useRef, useState } from "react";
import type { Action, Arguments } from "../editor/connection";
import { useAnswer, useView } from "../editor/editor";

/** As `useAnswer`, and asked again as the network learns, but never while an answer is awaited. */
export function useLiveAnswer<Name extends Action>(name: Name, args: Arguments<Name>) {
  const tick = useView((view) => view.shared.training.tick);
  const [asked, setAsked] = useState(tick);
  const state = useAnswer(name, args, asked);
  const stateWhenAsked = useRef(state);
  useEffect(() => {
    if (tick === asked || state === stateWhenAsked.current) return;
    stateWhenAsked.current = state;
    setAsked(tick);
  }, [tick, asked, state]);
  // While it trains, Python answers null until it has worked an answer out. The last one stays.
  const last = useRef(state.answer);
  if (state.answer !== null) last.current = state.answer;
  return { ...state, answer: last.current ?? undefined };
}
