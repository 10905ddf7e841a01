export const Send = ({ to }) => ({ sent: to.length });
