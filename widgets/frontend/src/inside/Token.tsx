/** A token with its white space in sight. */
export function visible(token: string) {
  return token.replace(/\n/g, "↵").replace(/\t/g, "⇥").replace(/ /g, "␣") || "∅";
}

/** A token on its own, as a guess or in a sentence. */
export function Token({ text }: { text: string }) {
  const [, space, rest] = /^( ?)(\S.*)$/s.exec(text) ?? ["", "", text];
  return (
    <code className="cc-token" title={text}>
      {space && <i>␣</i>}
      {visible(rest ?? "")}
    </code>
  );
}
