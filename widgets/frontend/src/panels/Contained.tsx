import { Component, type PropsWithChildren } from "react";

/** A panel that fails to draw says so, and does not take the canvas with it. */
export class Contained extends Component<PropsWithChildren, { failure: string }> {
  override state = { failure: "" };

  static getDerivedStateFromError(error: unknown) {
    return { failure: String(error) };
  }

  override render() {
    const { failure } = this.state;
    if (!failure) return this.props.children;
    return <p className="cc-quiet">This tab could not be drawn ({failure}). Reload the page.</p>;
  }
}
