import { Component, type PropsWithChildren } from "react";

/** A part that fails to draw says so, and takes nothing else with it. */
export class Contained extends Component<PropsWithChildren<{ what: string }>, { failure: string }> {
  override state = { failure: "" };

  static getDerivedStateFromError(error: unknown) {
    return { failure: String(error) };
  }

  override render() {
    const { failure } = this.state;
    if (!failure) return this.props.children;
    return (
      <p className="cc-quiet">
        {this.props.what} could not be drawn ({failure}). Reload the page.
      </p>
    );
  }
}
