import { Component, type ReactNode } from 'react';
import { Notice } from '../parts/states.tsx';

/** Keeps a page that cannot be drawn from taking the rest of the console with it. */
export class Boundary extends Component<{ children: ReactNode }, { fault?: Error }> {
  override state: { fault?: Error } = {};

  static getDerivedStateFromError(fault: Error): { fault: Error } {
    return { fault };
  }

  override render(): ReactNode {
    if (!this.state.fault) return this.props.children;
    return (
      <Notice tone="bad" title="This page could not be drawn">
        <p className="verbatim">{this.state.fault.message}</p>
        <p>If the host has been upgraded, reload the page.</p>
      </Notice>
    );
  }
}
