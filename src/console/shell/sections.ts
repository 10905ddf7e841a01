import {
  Blocks,
  CalendarClock,
  Gauge,
  GitFork,
  ListChecks,
  type LucideIcon,
  Route,
  ScrollText,
  Zap,
} from 'lucide-react';
import type { ComponentType } from 'react';
import { ActivitiesPage, ActivityPage } from '../pages/activities/pages.tsx';
import { AuditPage } from '../pages/audit.tsx';
import { FlowPage, FlowsPage } from '../pages/flows/pages.tsx';
import { OverviewPage } from '../pages/overview.tsx';
import { PluginPage, PluginsPage } from '../pages/plugins.tsx';
import { RunsPage, RunView } from '../pages/runs/pages.tsx';
import { SchedulesPage, ScheduleView } from '../pages/schedules/pages.tsx';
import { WorkflowPage, WorkflowsPage } from '../pages/workflows.tsx';

export interface SectionEntry {
  name: string;
  address: string;
  /** Opens it when pressed after `g`. */
  key: string;
  icon: LucideIcon;
  Index: ComponentType;
  /** The page at `<address>/<name>`. */
  Item?: ComponentType<{ name: string }>;
}

export const SECTIONS: readonly SectionEntry[] = [
  { name: 'Overview', address: '/', key: 'o', icon: Gauge, Index: OverviewPage },
  { name: 'Plugins', address: '/plugins', key: 'p', icon: Blocks, Index: PluginsPage, Item: PluginPage },
  { name: 'Activities', address: '/activities', key: 'a', icon: Zap, Index: ActivitiesPage, Item: ActivityPage },
  { name: 'Flows', address: '/flows', key: 'f', icon: GitFork, Index: FlowsPage, Item: FlowPage },
  { name: 'Workflows', address: '/workflows', key: 'w', icon: Route, Index: WorkflowsPage, Item: WorkflowPage },
  { name: 'Runs', address: '/runs', key: 'r', icon: ListChecks, Index: RunsPage, Item: RunView },
  { name: 'Schedules', address: '/schedules', key: 's', icon: CalendarClock, Index: SchedulesPage, Item: ScheduleView },
  { name: 'Audit', address: '/audit', key: 'u', icon: ScrollText, Index: AuditPage },
];

export function placeOf(path: string): { section?: SectionEntry; name: string } {
  const [, first, ...rest] = path.split('/');
  return { section: SECTIONS.find(({ address }) => address === `/${first}`), name: decodeURIComponent(rest.join('/')) };
}
